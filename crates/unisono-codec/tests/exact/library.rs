//! The real zfp library, loaded if it is installed.

use std::ffi::{c_int, c_uint, c_void};

use libloading::{Library, Symbol};

type Handle = *mut c_void;

const FILE: &str = "libzfp.so.1";
const TYPE_FLOAT: c_int = 3;

pub(crate) struct RealZfp(Library);

impl RealZfp {
    /// Says why if it is missing, which CI does not allow.
    pub(crate) fn load() -> Option<Self> {
        // SAFETY: the library runs nothing when it is loaded.
        let library = unsafe { Library::new(FILE) }.inspect_err(|error| {
            let problem = format!("{error}; Debian's package is libzfp1");
            assert!(std::env::var("CI").as_deref() != Ok("true"), "{problem}");
            // Unlike `eprintln!`, this is not captured.
            let notice = format!("skipped the comparison with the zfp library: {problem}\n");
            std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
        });
        library.ok().map(Self)
    }

    /// Its stream, without the zeros after the last quad's byte, and what it decodes that to.
    pub(crate) fn round_trip(&self, rate: i64, values: &[f32]) -> (Vec<u8>, Vec<f32>) {
        let mut values = values.to_vec();
        let mut words = vec![0u64; values.len() + 64];
        macro_rules! call {
            ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
                let function: Symbol<'_, unsafe extern "C" fn($($type),*) -> $result> =
                    self.0.get(stringify!($name).as_bytes()).unwrap();
                function($($argument),*)
            }};
        }
        // SAFETY: the signatures are those of zfp.h, and both buffers are large enough and outlive
        // the handles.
        let exact_rate = unsafe {
            let (room, data) = (words.as_mut_ptr(), values.as_mut_ptr());
            let bits = call!(stream_open(room => *mut u64, 8 * words.len() => usize) -> Handle);
            let zfp = call!(zfp_stream_open(bits => Handle) -> Handle);
            let field = call!(zfp_field_1d(
                data => *mut f32, TYPE_FLOAT => c_int, values.len() => usize
            ) -> Handle);
            let exact_rate = call!(zfp_stream_set_rate(
                zfp => Handle, rate as f64 => f64, TYPE_FLOAT => c_int, 1 => c_uint, 0 => c_int
            ) -> f64);
            assert_ne!(call!(zfp_compress(zfp => Handle, field => Handle) -> usize), 0);
            call!(zfp_stream_rewind(zfp => Handle) -> ());
            assert_ne!(call!(zfp_decompress(zfp => Handle, field => Handle) -> usize), 0);
            call!(zfp_field_free(field => Handle) -> ());
            call!(zfp_stream_close(zfp => Handle) -> ());
            call!(stream_close(bits => Handle) -> ());
            exact_rate
        };
        let bits = values.len().div_ceil(4) * (4.0 * exact_rate) as usize;
        (bytemuck::cast_slice(&words)[..bits.div_ceil(8)].to_vec(), values)
    }
}
