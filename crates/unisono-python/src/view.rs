//! Finds the memory behind the buffer protocol and behind DLPack.

use std::ffi::c_void;

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// The CPU; CUDA and its pinned memory; ROCm and its pinned memory; CUDA's managed memory.
const DLPACK_DEVICES: [i32; 6] = [1, 2, 3, 10, 11, 13];
const DLPACK_READ_ONLY: u64 = 1;
const DLPACK_COPIED: u64 = 2;

/// `DLTensor`
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    dimensions: i32,
    kind: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    offset: u64,
}

/// `DLManagedTensorVersioned`
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    manager: [usize; 2],
    flags: u64,
    tensor: Tensor,
}

/// An object's memory, which stays where it is for as long as this exists.
#[pyclass(frozen, module = "unisono._native")]
pub(crate) struct View {
    #[pyo3(get)]
    address: usize,
    #[pyo3(get)]
    bytes: usize,
    /// As in the `struct` module, or DLPack's type code and bits.
    #[pyo3(get)]
    format: String,
    #[pyo3(get)]
    item_bytes: usize,
    #[pyo3(get)]
    is_writable: bool,
    #[pyo3(get)]
    is_contiguous: bool,
    _buffer: Option<PyUntypedBuffer>,
    /// Left unconsumed, so that its own destructor releases the tensor.
    _capsule: Option<Py<PyCapsule>>,
}

#[pymethods]
impl View {
    #[staticmethod]
    fn of_buffer(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let buffer = PyUntypedBuffer::get(object)?;
        Ok(Self {
            address: buffer.buf_ptr().expose_provenance(),
            bytes: buffer.len_bytes(),
            format: buffer.format().to_string_lossy().into(),
            item_bytes: buffer.item_size(),
            is_writable: !buffer.readonly(),
            is_contiguous: buffer.is_c_contiguous(),
            _buffer: Some(buffer),
            _capsule: None,
        })
    }

    #[staticmethod]
    fn of_dlpack(capsule: Bound<'_, PyCapsule>) -> PyResult<Self> {
        // SAFETY: a capsule of either name points to that struct, which lives as long as it does.
        let (tensor, flags, shape, strides) = unsafe {
            let (tensor, flags) = match capsule.pointer_checked(Some(c"dltensor_versioned")) {
                Ok(pointer) => match pointer.cast::<Versioned>().as_ref() {
                    Versioned { version: [1, _], tensor, flags, .. } => (tensor, *flags),
                    _ => return Err(PyBufferError::new_err("only version 1 of DLPack is known")),
                },
                Err(_) => {
                    (capsule.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>().as_ref(), 0)
                }
            };
            let list = |start: *const i64| match start.is_null() {
                true => &[][..],
                false => std::slice::from_raw_parts(start, tensor.dimensions as usize),
            };
            (tensor, flags, list(tensor.shape), list(tensor.strides))
        };
        let [kind, _] = tensor.device;
        if !DLPACK_DEVICES.contains(&kind) {
            let message = format!("DLPack's device type {kind} is not supported");
            return Err(PyBufferError::new_err(message));
        }
        let (items, item_bits) = (
            shape.iter().product::<i64>() as usize,
            usize::from(tensor.bits) * usize::from(tensor.lanes),
        );
        let step = |span: i64, (&len, &stride): (&i64, &i64)| {
            (len == 1 || stride == span).then_some(span * len)
        };
        Ok(Self {
            address: tensor.data.expose_provenance() + tensor.offset as usize,
            bytes: (items * item_bits).div_ceil(8),
            format: format!("{}:{item_bits}x{}", tensor.kind, tensor.lanes),
            item_bytes: item_bits.div_ceil(8),
            is_writable: flags & (DLPACK_READ_ONLY | DLPACK_COPIED) == 0,
            is_contiguous: items == 0
                || shape.iter().zip(strides).rev().try_fold(1, step).is_some(),
            _buffer: None,
            _capsule: Some(capsule.unbind()),
        })
    }
}
