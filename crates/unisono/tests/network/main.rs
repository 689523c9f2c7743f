//! Failures and networks, with real processes on hosts that are namespaces.
//!
//! A test builds a [`lab::Lab`] that has no connection to the machine's own network, starts ranks
//! in it, and gives them orders while it kills or stops them and cuts their links. That needs
//! root, iproute2 and nftables. Without them a test says that it skipped, or fails if `CI=true`.
//!
//! The same holds for the [`rdma`] tests, which need qemu and a kernel instead.
//!
//! The ranks get `UNISONO_LOG` from the test, and a test that fails shows what each did and said.

mod addresses;
mod chaos;
mod containers;
mod disagreements;
mod example;
mod lab;
mod leaving;
mod losses;
mod plugin;
mod rank;
mod rdma;
mod resizing;
mod settings;
mod strangers;
mod striping;
mod traffic;
mod waiting;
