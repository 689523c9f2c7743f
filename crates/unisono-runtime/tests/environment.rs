//! What depends on the whole process's environment or limits. One test, so that it runs alone.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use unisono_runtime::{Communicator, Settings, UniqueId};
use unisono_types::ErrorKind;

#[test]
fn set_up_copes_with_the_process_it_finds() {
    a_failed_join_can_be_tried_again();
    a_limit_is_an_error_that_names_it(Resource::Fsize, 1 << 20, 2, "File too large");
    // The library raises a soft limit by itself, and a hard one stays, so this comes last.
    setrlimit(Resource::Nofile, Rlimit { current: Some(40), ..getrlimit(Resource::Nofile) })
        .unwrap();
    drop(Communicator::local(with_timeout("10s"), vec![None; 30]).unwrap());
    setrlimit(Resource::Nofile, Rlimit { current: Some(40), maximum: Some(40) }).unwrap();
    a_limit_is_an_error_that_names_it(Resource::Nofile, 40, 30, "Too many open files");
}

fn with_timeout(timeout: &str) -> Settings {
    let mut settings = Settings::default();
    settings.set("timeout", timeout).unwrap();
    settings
}

fn a_failed_join_can_be_tried_again() {
    let id = UniqueId::local().unwrap();
    for (name, value) in [("ID", &*id.to_string()), ("RANK", "0"), ("RANKS", "2")] {
        // SAFETY: no other thread of this test exists yet.
        unsafe { std::env::set_var(format!("UNISONO_{name}"), value) };
    }
    let alone = Communicator::from_env(with_timeout("20ms"), None).err().unwrap();
    assert_eq!((alone.kind(), alone.rank()), (ErrorKind::Timeout, Some(1)));

    // The id that another process would derive for its first attempt.
    let first = id.derive("environment 0");
    let late =
        std::thread::spawn(move || Communicator::join(&first, 1, 2, with_timeout("10s"), None));
    assert_eq!(Communicator::from_env(with_timeout("10s"), None).unwrap().ranks(), 2);
    late.join().unwrap().unwrap();
}

fn a_limit_is_an_error_that_names_it(resource: Resource, limit: u64, ranks: usize, cause: &str) {
    let usual = getrlimit(resource);
    setrlimit(resource, Rlimit { current: Some(limit), ..usual }).unwrap();
    let outcome = Communicator::local(with_timeout("1s"), vec![None; ranks]);
    setrlimit(resource, usual).unwrap();
    let message = outcome.err().unwrap().to_string();
    assert!(message.contains(cause), "{message}");
}
