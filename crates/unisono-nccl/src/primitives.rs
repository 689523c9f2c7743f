//! The functions of `unisono_primitives.h`.

use std::ffi::{c_int, c_void};
use std::ptr::with_exposed_provenance_mut;

use unisono_runtime::Communicator;
use unisono_runtime::primitives::{Primitive, Proxy, RegisteredMemory, Semaphores, SwitchChannel};
use unisono_types::Result;

use crate::chore::Chore;
use crate::handle::Handle;
use crate::rank::{Rank, Token};
use crate::status::{Failure, Outcome};
use crate::{abi, export};

export! {
    #[twin(false)]
    fn unisonoMemoryCreate(comm: Handle, bytes: usize, memory: *mut Token) {
        create(comm, [("memory", memory)], move |comm| Ok([Primitive::Memory(RegisteredMemory::new(comm, bytes)?)]))
    }

    #[twin(false)]
    fn unisonoMemoryRegister(comm: Handle, start: *mut c_void, bytes: usize, memory: *mut Token) {
        let address = start.expose_provenance();
        let register = move |comm: &_| RegisteredMemory::register(comm, address, bytes);
        create(comm, [("memory", memory)], move |comm| Ok([Primitive::Memory(register(comm)?)]))
    }

    #[twin(false)]
    fn unisonoSemaphoresCreate(comm: Handle, lanes: c_int, semaphores: *mut Token) {
        abi::write("semaphores", semaphores, Token::NULL)?;
        let lanes = abi::natural("lanes", lanes)?;
        create(comm, [("semaphores", semaphores)], move |comm| Ok([Primitive::Semaphores(Semaphores::new(comm, lanes)?)]))
    }

    #[twin(false)]
    fn unisonoSwitchCreate(comm: Handle, bytes: usize, channel: *mut Token, memory: *mut Token) {
        create(comm, [("memory", memory), ("channel", channel)], move |comm| {
            let channel = SwitchChannel::new(comm, bytes)?;
            Ok([Primitive::Memory(channel.memory().clone()), Primitive::Switch(channel)])
        })
    }

    #[twin(false)]
    fn unisonoProxyCreate(comm: Handle, proxy: *mut Token) {
        create(comm, [("proxy", proxy)], |comm| Ok([Primitive::Proxy(Proxy::new(comm)?)]))
    }

    #[twin(false)]
    fn unisonoPrimitiveGetHandle(comm: Handle, token: Token, target: *mut c_void, bytes: usize) {
        abi::present("handle", target)?;
        let wanted = size_of::<unisono_runtime::primitives::Handle>();
        if bytes != wanted {
            return Err(Failure::argument(format_args!("`size` is {bytes}, but a handle has {wanted} bytes")));
        }
        let handle = find(&*comm.hold()?, token)?.handle()?;
        target.cast::<unisono_runtime::primitives::Handle>().write_unaligned(handle);
        Ok(())
    }

    #[twin(false)]
    fn unisonoMemoryGetPointer(comm: Handle, token: Token, start: *mut *mut c_void, bytes: *mut usize) {
        let rank = comm.hold()?;
        let memory = find(&rank, token)?.memory()?;
        abi::write("ptr", start, with_exposed_provenance_mut(memory.address()))?;
        abi::write("size", bytes, memory.bytes())
    }

    #[twin(false)]
    fn unisonoPrimitiveDestroy(comm: Handle, token: Token) {
        let mut rank = comm.hold()?;
        if token != Token::NULL {
            find(&rank, token)?;
            rank.primitives.remove(&token);
        }
        Ok(())
    }
}

fn find(rank: &Rank, token: Token) -> Outcome<&Primitive> {
    let unknown =
        || Failure::argument("the primitive is null, destroyed, or another communicator's");
    rank.primitives.get(&token).ok_or_else(unknown)
}

/// Hands the caller a token for each of what `make` gives. It may wait for other ranks.
///
/// # Safety
/// The variables are null, or valid until the end of the thread's group.
unsafe fn create<const COUNT: usize>(
    comm: Handle,
    variables: [(&str, *mut Token); COUNT],
    make: impl FnOnce(&Communicator) -> Result<[Primitive; COUNT]> + Send + 'static,
) -> Outcome {
    // SAFETY: the caller's variables are valid until its function, or its group, has ended.
    variables.iter().try_for_each(|&(name, it)| unsafe { abi::write(name, it, Token::NULL) })?;
    comm.hold()?.check_open()?;
    let tokens = variables.map(|_| Token::new());
    let chore = Chore::new(comm.profile()?, move || {
        let mut rank = comm.await_turn()?;
        let made = make(&rank.comm)?;
        rank.primitives.extend(tokens.into_iter().zip(made));
        Ok(())
    });
    // SAFETY: as above.
    let open = |chore: Chore, (token, (_, variable))| unsafe { chore.opening(token, variable) };
    tokens.into_iter().zip(variables).fold(chore, open).submit()
}
