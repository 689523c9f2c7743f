//! Ties resources to a graph that someone else is capturing, whose end only the driver knows of.

use std::any::Any;
use std::ffi::c_void;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use unisono_types::{Error, Result};

use crate::cuda::abi::{self, Handle};
use crate::{Device, lock};

type Resource = Arc<dyn Any + Send + Sync>;
/// A resource, and where to hand it in.
type Held = (Resource, Sender<Resource>);

/// Keeps `resource` until `graph`, and all that was instantiated from it, has gone.
pub(super) fn attach(device: &Device, graph: Handle, resource: Resource) -> Result<()> {
    let held: *mut Held = Box::into_raw(Box::new((resource, disposal()?)));
    let (cuda, mut object) = (device.enter_relaxed()?, Handle::NULL);
    let flags = abi::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC;
    // The threads of a group may capture into one graph, and the driver does not serialise them.
    static ATTACHING: Mutex<()> = Mutex::new(());
    let _alone = lock(&ATTACHING);
    // SAFETY: the graph is being captured, and takes over the object's one reference.
    unsafe {
        cuda.cuUserObjectCreate(&mut object, held.cast(), hand_in, 1, flags)?;
        Ok(cuda.cuGraphRetainUserObject(graph, object, 1, abi::CU_GRAPH_USER_OBJECT_MOVE)?)
    }
}

/// The driver forbids calls to itself here, which dropping a resource would make.
unsafe extern "C" fn hand_in(held: *mut c_void) {
    // SAFETY: it is the box from `attach`, and this runs once.
    let (resource, disposal) = *unsafe { Box::from_raw(held.cast::<Held>()) };
    if let Err(refused) = disposal.send(resource) {
        std::mem::forget(refused);
    }
}

fn disposal() -> Result<Sender<Resource>> {
    static RUNNING: Mutex<Option<Sender<Resource>>> = Mutex::new(None);
    let mut running = lock(&RUNNING);
    if let Some(sender) = &*running {
        return Ok(sender.clone());
    }
    let (sender, resources) = channel();
    let thread = std::thread::Builder::new().name("unisono-graphs".into());
    thread
        .spawn(move || resources.into_iter().for_each(drop))
        .map_err(|cause| Error::system("start a thread", cause))?;
    Ok(running.insert(sender).clone())
}
