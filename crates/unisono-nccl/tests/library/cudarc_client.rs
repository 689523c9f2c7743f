//! cudarc's raw bindings, which load the library under NCCL's name.

use std::process::Command;
use std::ptr::null_mut;

use cudarc::nccl::sys::{self, ncclDataType_t, ncclRedOp_t, ncclResult_t};

use crate::{library, run};

#[test]
fn its_bindings_find_the_library_by_nccls_name() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["libnccl.so", "libnccl.so.2"] {
        std::os::unix::fs::symlink(library(), folder.path().join(name)).unwrap();
    }
    let mut client = Command::new(std::env::current_exe().unwrap());
    client
        .args(["--ignored", "--exact", "cudarc_client::client"])
        .env("LD_LIBRARY_PATH", folder.path());
    let printed = run(client.env("UNISONO_DEVICE", "cpu").env("UNISONO_INTERFACE", "lo"));
    assert!(printed.contains("1 passed"), "{printed}");
}

#[test]
#[ignore = "the test above runs it, with the library on the loader's path"]
fn client() {
    let succeed = |result| assert_eq!(result, ncclResult_t::ncclSuccess);
    let mut id = sys::ncclUniqueId { internal: [0; 128] };
    // SAFETY: every pointer is to a local of the size that the function takes.
    let rank = |id, rank: i32| unsafe {
        let (mut comm, mut values, mut theirs) =
            (null_mut(), [rank as f32 + 1.0; 100], [0.0f32; 100]);
        let (own, float) = (values.as_mut_ptr().cast(), ncclDataType_t::ncclFloat32);
        succeed(sys::ncclCommInitRank(&mut comm, 2, id, rank));
        succeed(sys::ncclGroupStart());
        succeed(sys::ncclSend(own, 100, float, 1 - rank, comm, null_mut()));
        succeed(sys::ncclRecv(theirs.as_mut_ptr().cast(), 100, float, 1 - rank, comm, null_mut()));
        succeed(sys::ncclGroupEnd());
        succeed(sys::ncclAllReduce(own, own, 100, float, ncclRedOp_t::ncclAvg, comm, null_mut()));
        succeed(sys::ncclCommDestroy(comm));
        assert_eq!((values, theirs), ([1.5; 100], [2.0 - rank as f32; 100]));
    };
    // SAFETY: as above.
    succeed(unsafe { sys::ncclGetUniqueId(&mut id) });
    std::thread::scope(|threads| {
        threads.spawn(|| rank(id, 1));
        rank(id, 0);
    });
}
