//! `ncclRedOp_t`: the built-in operators, and the pre-multiplied sums that a user creates.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use unisono_types::{DataType, Op, Scalar};

use crate::handle::Handle;
use crate::rank::Rank;
use crate::status::{Failure, Outcome};
use crate::{abi, export};

const BUILT_IN: [Op; 5] = [Op::Sum, Op::Prod, Op::Max, Op::Min, Op::Avg];
/// Far from NCCL's numbers, so that it has room for more.
const FIRST_BITWISE: c_int = 0x5500;
const BITWISE: [Op; 3] = [Op::BitAnd, Op::BitOr, Op::BitXor];
/// Created ones count up from here in the whole process, so another communicator's is recognised.
const FIRST_CREATED: u32 = 1 << 30;

const SCALAR_ON_DEVICE: c_int = 0;
const SCALAR_IMMEDIATE: c_int = 1;

#[derive(Clone, Copy)]
pub(crate) struct PreMulSum {
    data_type: DataType,
    /// The scalar's bits, or where it is to be read for each call.
    scalar: u64,
    is_address: bool,
}

export! {
    fn ncclRedOpCreatePreMulSum(op: *mut c_int, scalar: *const c_void, data_type: c_int, residence: c_int, comm: Handle) {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let (mut rank, data_type) = (comm.hold()?, abi::data_type(data_type)?);
        abi::present("scalar", scalar)?;
        let address = scalar.expose_provenance() as u64;
        let (scalar, is_address) = match residence {
            SCALAR_IMMEDIATE => (read_scalar(address, data_type), false),
            SCALAR_ON_DEVICE if address.is_multiple_of(data_type.size() as u64) => (address, true),
            SCALAR_ON_DEVICE => return Err(Failure::argument(format_args!("`scalar` is not aligned for {data_type}"))),
            _ => return Err(Failure::argument(format_args!("{residence} is no ncclScalarResidence_t"))),
        };
        let mut numbers = std::iter::repeat_with(|| (FIRST_CREATED | (CREATED.fetch_add(1, Relaxed) % FIRST_CREATED)) as c_int);
        let number = numbers.find(|number| !rank.operators.contains_key(number)).expect("they do not end");
        abi::write("op", op, number)?;
        rank.operators.insert(number, PreMulSum { data_type, scalar, is_address });
        Ok(())
    }

    fn ncclRedOpDestroy(op: c_int, comm: Handle) {
        let unknown = || Failure::argument(format_args!("operator {op} is built in, destroyed, or another communicator's"));
        comm.hold()?.operators.remove(&op).map(drop).ok_or_else(unknown)
    }
}

impl Rank {
    /// The operator with this number, and where the GPU is to read its scalar.
    ///
    /// # Safety
    /// The scalar of one that was created with an address must still be there.
    #[inline(always)]
    pub(crate) unsafe fn operator(
        &self,
        number: c_int,
        data_type: DataType,
    ) -> Outcome<(Op, Option<u64>)> {
        match BUILT_IN.get(number as usize) {
            Some(&op) => Ok((op, None)),
            // SAFETY: the caller's contract.
            None => unsafe { self.rare_operator(number, data_type) },
        }
    }

    /// # Safety
    /// A scalar that was given by its address is still there.
    unsafe fn rare_operator(
        &self,
        number: c_int,
        data_type: DataType,
    ) -> Outcome<(Op, Option<u64>)> {
        if let Some(&op) = BITWISE.get(number.wrapping_sub(FIRST_BITWISE) as usize) {
            return Ok((op, None));
        }
        let unknown =
            || Failure::argument(format_args!("{number} is no ncclRedOp_t of this communicator"));
        let it = self.operators.get(&number).ok_or_else(unknown)?;
        if it.data_type != data_type {
            return Err(Failure::argument(format_args!(
                "the operator is for {}, but the elements are {data_type}",
                it.data_type
            )));
        }
        let (bits, address) = match (it.is_address, self.comm.has_device()) {
            (false, _) => (it.scalar, None),
            (true, true) => (0, Some(it.scalar)),
            // SAFETY: the caller's contract, and the rank's device is the host.
            (true, false) => (unsafe { read_scalar(it.scalar, data_type) }, None),
        };
        Ok((Op::PreMulSum(Scalar::from_bits(data_type, bits)), address))
    }
}

/// # Safety
/// One element can be read at `address`.
unsafe fn read_scalar(address: u64, data_type: DataType) -> u64 {
    let (source, mut bytes) = (std::ptr::with_exposed_provenance::<u8>(address as usize), [0; 8]);
    // SAFETY: the caller's scalar is one element.
    unsafe { source.copy_to(bytes.as_mut_ptr(), data_type.size()) };
    u64::from_le_bytes(bytes)
}
