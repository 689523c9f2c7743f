//! The kernels compile, with no GPU present.

use unisono_device::kernel::compile_all;
use unisono_transport::Station;
use unisono_types::DataType;

#[test]
fn every_kernel_compiles_for_the_oldest_and_a_recent_architecture() {
    if let Err(missing) = unisono_device::nvrtc_info() {
        assert!(std::env::var_os("CI").is_none(), "{missing}");
        return eprintln!("skipped, since it needs NVRTC: {missing}");
    }
    for architecture in [(9, 0), (7, 5)] {
        let images = compile_all(architecture, Station::DEVICE_LAYOUT)
            .unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(images.len(), DataType::ALL.len() + 1);
        assert!(images.iter().all(|image| image.starts_with(b"\x7fELF")));
    }
}
