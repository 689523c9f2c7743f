use crate::{DataType, Element, named_enum};

/// How a reduction combines the ranks' elements.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Op {
    /// The sum. Integers wrap.
    Sum,
    /// The product. Integers wrap.
    Prod,
    /// The largest. NaN wins, and +0 is larger than -0.
    Max,
    /// The smallest. NaN wins, and -0 is smaller than +0.
    Min,
    /// The sum divided by the number of ranks; toward zero for integers.
    Avg,
    /// The sum after each rank's elements are multiplied by that rank's own scalar.
    PreMulSum(Scalar),
    /// Bitwise and, for integers.
    BitAnd,
    /// Bitwise or, for integers.
    BitOr,
    /// Bitwise exclusive or, for integers.
    BitXor,
}

impl Op {
    /// A sum to which this rank contributes its elements times `scalar`, which has their type.
    pub fn pre_mul_sum<T: Element>(scalar: T) -> Self {
        let mut bytes = [0; 8];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&scalar));
        Self::PreMulSum(Scalar { data_type: T::DATA_TYPE, bits: u64::from_le_bytes(bytes) })
    }

    #[doc(hidden)]
    pub const fn operator(self) -> Operator {
        match self {
            Self::Sum => Operator::Sum,
            Self::Prod => Operator::Prod,
            Self::Max => Operator::Max,
            Self::Min => Operator::Min,
            Self::Avg => Operator::Avg,
            Self::PreMulSum(_) => Operator::PreMulSum,
            Self::BitAnd => Operator::BitAnd,
            Self::BitOr => Operator::BitOr,
            Self::BitXor => Operator::BitXor,
        }
    }

    /// The bits of the scalar of a pre-multiplied sum, or 0.
    #[doc(hidden)]
    pub const fn scalar_bits(self) -> u64 {
        if let Self::PreMulSum(scalar) = self { scalar.bits } else { 0 }
    }
}

/// One element of any type, as made by [`Op::pre_mul_sum`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar {
    data_type: DataType,
    bits: u64,
}

impl Scalar {
    /// The element whose bytes are the first of the little-endian `bits`.
    #[doc(hidden)]
    pub const fn from_bits(data_type: DataType, bits: u64) -> Self {
        Self { data_type, bits }
    }

    /// Its type.
    pub const fn data_type(self) -> DataType {
        self.data_type
    }
}

named_enum! {
    /// An [`Op`] without its scalar: the part on which all ranks must agree.
    pub enum Operator: "operator" {
        /// See [`Op::Sum`].
        Sum = "sum",
        /// See [`Op::Prod`].
        Prod = "prod",
        /// See [`Op::Max`].
        Max = "max",
        /// See [`Op::Min`].
        Min = "min",
        /// See [`Op::Avg`].
        Avg = "avg",
        /// See [`Op::PreMulSum`].
        PreMulSum = "pre-mul-sum",
        /// See [`Op::BitAnd`].
        BitAnd = "and",
        /// See [`Op::BitOr`].
        BitOr = "or",
        /// See [`Op::BitXor`].
        BitXor = "xor",
    }
}

impl Operator {
    /// The [`Op`], which has `scalar` if it is a pre-multiplied sum.
    pub const fn with(self, scalar: Scalar) -> Op {
        match self {
            Self::Sum => Op::Sum,
            Self::Prod => Op::Prod,
            Self::Max => Op::Max,
            Self::Min => Op::Min,
            Self::Avg => Op::Avg,
            Self::PreMulSum => Op::PreMulSum(scalar),
            Self::BitAnd => Op::BitAnd,
            Self::BitOr => Op::BitOr,
            Self::BitXor => Op::BitXor,
        }
    }

    /// Whether it is defined for `data_type`: the bitwise ones take integers only.
    pub const fn accepts(self, data_type: DataType) -> bool {
        !(matches!(self, Self::BitAnd | Self::BitOr | Self::BitXor) && data_type.is_float())
    }
}
