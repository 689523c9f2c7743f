use unisono_types::{Error, Result};

use crate::{Codec, Parameters};

pub(crate) fn configure(parameters: &mut Parameters) -> Result<Box<dyn Codec>> {
    Err(Error::unsupported(format!("ans is not built for {:?}", parameters.simd)))
}
