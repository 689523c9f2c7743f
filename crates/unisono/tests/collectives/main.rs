//! End-to-end tests, through the public API.
//!
//! A *scenario* is a function of a [`Setup`], which says what the ranks are and where their
//! buffers lie. Each pair of them is one test, such as `host::processes::every_call`.
//!
//! Run those under `gpu::` with `--test-threads=1` and `CUDA_DEVICE_MAX_CONNECTIONS=32`, so that
//! the kernels of all ranks on one GPU can run together. `UNISONO_TEST_SEED` varies the data.

mod bad_input;
mod communicators;
mod compression;
mod deliveries;
mod failures;
mod groups;
mod harness;
mod islands;
mod large;
mod non_blocking;
mod numbers;
mod oracle;
mod policies;
mod properties;
mod schedules;
mod specialised;
mod streams;
mod unnoticed;

use harness::Setup;

/// Makes a test of each scenario, with the `SETUP` of the enclosing module.
macro_rules! tests {
    ($($module:ident: $($scenario:ident),+;)+) => {$($(
        #[test]
        fn $scenario() {
            let path = concat!(module_path!(), "::", stringify!($scenario));
            SETUP.test(path, crate::$module::$scenario);
        }
    )+)+};
}

/// What every setup runs. It is kept short, since processes are slow to start on a GPU.
macro_rules! transport_tests {
    () => {
        tests! {
            properties: every_call, every_type_and_operator, large_counts, forced_algorithms;
            groups: groups_complete;
            non_blocking: calls_proceed_in_the_background;
            failures: different_calls_are_shown, an_absent_rank_is_named, a_lost_rank_is_named;
            unnoticed: a_lost_rank_is_named_before_a_late_one;
        }
    };
}

/// What all but the processes on a GPU run besides.
macro_rules! further_tests {
    () => {
        tests! {
            properties: ten_thousand_calls_with_a_slow_rank, other_plain_data_is_moved;
            numbers: narrow_sums_round_once, nan_and_zeros_in_min_and_max, averages;
            numbers: bits_do_not_depend_on_size_or_offset;
            non_blocking: unfinished_calls_keep_their_buffers;
            communicators: splits_work_side_by_side;
            failures: different_pairs_are_shown, abort_frees_a_blocked_call;
        }
    };
}

/// What needs all ranks in one process, or would be no different between processes.
macro_rules! thread_tests {
    () => {
        tests! {
            large: more_than_two_gibibytes, an_offset_past_four_gibibytes;
            groups: one_thread_drives_all_ranks;
            bad_input: wrong_arguments_are_named;
            communicators: ranks_that_differ_cannot_join, ordered_reduction_refuses_other_orders;
        }
    };
}

macro_rules! compression_tests {
    () => {
        tests! {
            compression: each_codec_stays_within_its_error, every_algorithm_scope_and_depth;
            compression: lossless_gives_the_uncompressed_bits, loss_scaling_still_sees_overflow;
            compression: differences_keep_weights_close;
        }
    };
}

macro_rules! schedule_tests {
    () => {
        tests! {
            schedules: written_schedules_take_any_call, schedules_for_one_placement_serve_both;
            schedules: the_public_files_serve_their_sizes, custom_collectives_keep_their_promise;
            schedules: narrow_averages_avoid_schedules_that_round_early;
            schedules: synthesized_schedules_take_any_call;
        }
    };
}

macro_rules! gpu_thread_tests {
    () => {
        transport_tests!();
        further_tests!();
        thread_tests!();
        schedule_tests!();
        tests! {
            schedules: steps_of_a_schedule_use_copy_engines;
            streams: graphs_replay_on_new_input, a_failed_replay_frees_the_stream;
            streams: opposite_orders_beside_a_matrix_product, device_buffers_behave;
            bad_input: misplaced_buffers_are_named;
            specialised: hot_programs_give_the_same_results, hot_programs_fail_alike;
            streams: hot_calls_in_a_row_build_on_each_other;
            streams: changing_streams_waits_for_no_other_work, one_thread_drives_a_long_group;
            unnoticed: a_late_kernel_leaves_a_failed_calls_buffer_alone;
            unnoticed: a_rank_that_leaves_mid_call_finishes_it_and_is_then_missed;
        }
    };
}

macro_rules! setups {
    ($($name:ident: $setup:expr => { $($tests:tt)+ })+) => {$(
        mod $name {
            use crate::Setup;
            #[allow(unused_imports)]
            use {
                crate::harness::{Memory::*, Runner::*, Spread::{Hidden, InTurn}},
                unisono_device::{Library, Platform},
            };

            const SETUP: Setup = $setup;
            $($tests)+
        }
    )+};
}

mod host {
    setups! {
        threads: Setup::threads(Heap) => {
            transport_tests!();
            further_tests!();
            thread_tests!();
            compression_tests!();
            schedule_tests!();
            tests! {
                schedules: schedules_take_the_policys_codecs, the_two_phase_sum_runs_over_ports;
                policies: thresholds_and_explicit_calls, ranks_with_different_policies_are_named;
                policies: roles_come_from_sizes_patterns_and_labels, a_tuner_has_the_last_word;
                policies: a_failing_codec_fails_every_rank, tuning_is_agreed_and_stored;
                bad_input: wrong_jobs_are_refused;
                deliveries: parts_of_allocations_get_their_sums_and_no_more;
                failures: the_odd_one_out_is_blamed;
                unnoticed: two_roots_are_found_out, a_send_to_a_rank_that_has_left_fails;
                unnoticed: waiting_for_oneself_fails_at_once;
                unnoticed: steady_traffic_does_not_hide_a_stalled_receive;
            }
        }
        staged_threads: Setup::threads(Heap).with("single_copy", "off") => {
            transport_tests!();
            further_tests!();
            thread_tests!();
        }
        processes: Setup::processes(Heap) => {
            transport_tests!();
            further_tests!();
            tests! { large: more_than_two_gibibytes, an_offset_past_four_gibibytes; }
        }
        shared_buffers: Setup::processes(Shared) => {
            transport_tests!();
            further_tests!();
            tests! {
                deliveries: parts_of_allocations_get_their_sums_and_no_more;
                deliveries: a_group_takes_thousands_of_allocated_buffers;
                deliveries: a_frozen_peer_leaves_a_failed_calls_buffer_alone;
            }
        }
        some_shared_buffers: Setup::processes(Mixed).with("single_copy", "off") => {
            schedule_tests!();
            transport_tests!();
            further_tests!();
            tests! {
                large: an_offset_past_four_gibibytes;
                compression: every_algorithm_scope_and_depth;
            }
        }
    }
}

mod tcp {
    setups! {
        threads: Setup::threads(Heap).across_hosts() => {
            transport_tests!();
            further_tests!();
            thread_tests!();
            compression_tests!();
            schedule_tests!();
            tests! {
                schedules: schedules_take_the_policys_codecs, islands_do_their_part_of_a_schedule;
                schedules: a_synthesized_schedule_compresses_its_slow_links;
                compression: one_scope_alone;
                policies: tuning_is_agreed_and_stored;
                unnoticed: steady_traffic_does_not_hide_a_stalled_receive;
            }
        }
        striped_processes: Setup::processes(Mixed).across_hosts().with("tcp_streams", "3") => {
            transport_tests!();
            tests! { compression: lossless_gives_the_uncompressed_bits; }
            further_tests!();
        }
    }
}

/// What each library runs, beside others and alone.
macro_rules! library_tests {
    () => {
        tests! {
            properties: every_call, every_type_and_operator, large_counts;
            groups: groups_complete;
            islands: libraries_do_their_part;
        }
    };
}

mod mixed {
    setups! {
        mpi_gloo_and_ours: Setup::processes(Islands(&[Plugin("mpi"), Plugin("gloo"), Host])) => {
            library_tests!();
            tests! {
                failures: different_calls_are_shown, an_absent_rank_is_named;
                schedules: islands_do_their_part_of_a_schedule;
                islands: an_exit_is_noticed_though_mpi_waits;
            }
        }
        only_mpi: Setup::processes(Islands(&[Plugin("mpi")])) => { library_tests!(); }
        only_gloo: Setup::processes(Islands(&[Plugin("gloo")])) => {
            library_tests!();
            tests! { failures: a_lost_rank_is_named; }
        }
        sample_and_ours: Setup::threads(Islands(&[Plugin("sample"), Host])).across_hosts() => {
            transport_tests!();
            tests! {
                groups: one_thread_drives_all_ranks;
                non_blocking: unfinished_calls_keep_their_buffers;
                failures: different_pairs_are_shown, abort_frees_a_blocked_call;
                islands: libraries_do_their_part, islands_survive_a_split_and_a_shrink;
                compression: every_algorithm_scope_and_depth;
            }
        }
        by_hand: Setup::threads(Islands(&[Host, Host, Host])) => { library_tests!(); }
        amd_and_others: Setup::threads(Islands(&[Vendor(Library::Rccl), Copies(Platform::Hip), Host])) => {
            transport_tests!();
            tests! {
                schedules: written_schedules_take_any_call, custom_collectives_keep_their_promise;
                schedules: schedules_take_the_policys_codecs, islands_do_their_part_of_a_schedule;
                schedules: a_synthesized_schedule_compresses_its_slow_links;
                properties: ten_thousand_calls_with_a_slow_rank;
                groups: one_thread_drives_all_ranks;
                failures: different_pairs_are_shown, abort_frees_a_blocked_call;
                islands: libraries_do_their_part, islands_survive_a_split_and_a_shrink;
                islands: streams_take_turns_and_graphs_replay, a_vendors_failure_reaches_every_rank;
                islands: members_must_agree_on_where_their_buffers_are;
                compression: every_algorithm_scope_and_depth, differences_keep_weights_close;
                islands: communicators_share_a_stream_in_the_order_of_their_group;
            }
        }
        only_amd: Setup::processes(Islands(&[Vendor(Library::Rccl)])).across_hosts() => {
            library_tests!();
            tests! {
                failures: different_calls_are_shown, an_absent_rank_is_named, a_lost_rank_is_named;
                schedules: islands_do_their_part_of_a_schedule, custom_collectives_keep_their_promise;
                islands: streams_take_turns_and_graphs_replay, a_replay_beside_another_call_is_an_error;
            }
        }
        cudart_look_alikes: Setup::threads(Islands(&[Vendor(Library::Ixccl), Vendor(Library::Duccl)])) => {
            library_tests!();
        }
        metax_and_moore_threads: Setup::threads(Islands(&[Vendor(Library::Mccl), Vendor(Library::Musaccl)])) => {
            library_tests!();
        }
        cambricon_and_huawei: Setup::threads(Islands(&[Vendor(Library::Cncl), Vendor(Library::Hccl)])) => {
            library_tests!();
        }
        kunlunxin_and_ours: Setup::threads(Islands(&[Vendor(Library::Xccl), Host])) => { library_tests!(); }
        only_cambricon: Setup::threads(Islands(&[Vendor(Library::Cncl)])) => { library_tests!(); }
    }
}

mod gpu {
    setups! {
        across_hosts: Setup::threads(OneGpu).across_hosts() => {
            transport_tests!();
            compression_tests!();
            further_tests!();
            schedule_tests!();
            tests! {
                schedules: schedules_take_the_policys_codecs, islands_do_their_part_of_a_schedule;
                large: more_than_two_gibibytes, an_offset_past_four_gibibytes;
                compression: one_scope_alone, compressed_graphs_replay;
                policies: tuning_is_agreed_and_stored;
                groups: one_thread_drives_all_ranks;
                streams: graphs_replay_on_new_input, a_failed_replay_frees_the_stream;
                streams: opposite_orders_beside_a_matrix_product, device_buffers_behave;
                streams: changing_streams_waits_for_no_other_work, one_thread_drives_a_long_group;
                unnoticed: a_rank_that_leaves_mid_call_finishes_it_and_is_then_missed;
            }
        }
        beside_cpus: Setup::threads(GpuAndHeap) => {
            schedule_tests!();
            tests! { schedules: schedules_take_the_policys_codecs; }
            transport_tests!();
            compression_tests!();
            further_tests!();
        }
        beside_cpu_threads_across_hosts: Setup::threads(GpuAndHeap).across_hosts() => {
            tests! { schedules: a_synthesized_schedule_compresses_its_slow_links; }
        }
        beside_cpus_across_hosts: Setup::processes(GpuAndHeap).across_hosts() => {
            tests! {
                properties: every_call, every_type_and_operator;
                failures: a_lost_rank_is_named;
            }
        }
        processes_across_hosts: Setup::processes(OneGpu).across_hosts() => {
            tests! {
                properties: every_call;
                failures: a_lost_rank_is_named;
                streams: graphs_replay_on_new_input;
            }
        }
        nccl_kernels_and_cpus: Setup::processes(Islands(&[Nccl, Kernels, Host])) => {
            library_tests!();
            tests! {
                failures: different_calls_are_shown, a_lost_rank_is_named;
                schedules: islands_do_their_part_of_a_schedule;
            }
        }
        only_nccl: Setup::processes(Islands(&[Nccl])) => {
            library_tests!();
            tests! { streams: graphs_replay_on_new_input; }
        }
        nccl_threads: Setup::threads(Islands(&[Nccl])) => {
            tests! { groups: one_thread_drives_all_ranks; }
        }
        through_copies: Setup::threads(Islands(&[GpuCopies])) => {
            transport_tests!();
            tests! { streams: graphs_replay_on_new_input; }
        }
        direct: Setup::threads(OneGpu).with("gpu_path", "direct") => {
            gpu_thread_tests!();
            compression_tests!();
            tests! {
                compression: compressed_graphs_replay, host_calls_pass_compressed_ones;
                schedules: schedules_take_the_policys_codecs;
                policies: tuning_is_agreed_and_stored;
            }
        }
        staged: Setup::threads(OneGpu).with("gpu_path", "staged") => { gpu_thread_tests!(); }
        via_host: Setup::threads(OneGpu).with("gpu_path", "host") => { gpu_thread_tests!(); }
        specialising: Setup::threads(OneGpu).with("gpu_specialise", "auto") => {
            tests! {
                schedules: hot_schedules_get_kernels_of_their_own;
                properties: ten_thousand_calls_with_a_slow_rank;
                streams: graphs_replay_on_new_input, opposite_orders_beside_a_matrix_product;
                unnoticed: a_late_kernel_leaves_a_failed_calls_buffer_alone;
            }
        }
        processes: Setup::processes(OneGpu) => {
            transport_tests!();
            tests! {
                compression: compressed_graphs_replay, host_calls_pass_compressed_ones;
                schedules: written_schedules_take_any_call, custom_collectives_keep_their_promise;
                streams: graphs_replay_on_new_input;
                unnoticed: a_rank_that_leaves_mid_call_finishes_it_and_is_then_missed;
            }
        }
    }
}

/// Where a scenario has more ranks than there are GPUs, some share one.
mod several_gpus {
    setups! {
        threads: Setup::threads(OneGpu).spread(InTurn) => {
            gpu_thread_tests!();
            compression_tests!();
            tests! { properties: a_rank_on_each_gpu; }
        }
        direct: Setup::threads(OneGpu).spread(InTurn).with("gpu_path", "direct") => {
            gpu_thread_tests!();
            tests! { properties: a_rank_on_each_gpu; }
        }
        via_host: Setup::threads(OneGpu).spread(InTurn).with("gpu_path", "host") => {
            transport_tests!();
            tests! { properties: a_rank_on_each_gpu, ten_thousand_calls_with_a_slow_rank; }
        }
        processes: Setup::processes(OneGpu).spread(InTurn) => {
            transport_tests!();
            further_tests!();
            tests! {
                properties: a_rank_on_each_gpu;
                streams: graphs_replay_on_new_input;
                unnoticed: a_rank_that_leaves_mid_call_finishes_it_and_is_then_missed;
            }
        }
        hidden: Setup::processes(OneGpu).spread(Hidden) => {
            tests! {
                properties: a_rank_on_each_gpu;
                failures: a_lost_rank_is_named;
            }
        }
        across_hosts: Setup::processes(OneGpu).spread(InTurn).across_hosts() => {
            tests! {
                properties: a_rank_on_each_gpu;
                failures: a_lost_rank_is_named;
                streams: graphs_replay_on_new_input;
            }
        }
        nccl_threads: Setup::threads(Islands(&[Nccl])).spread(InTurn) => {
            tests! {
                properties: a_rank_on_each_gpu;
                groups: one_thread_drives_all_ranks;
            }
        }
        nccl_processes: Setup::processes(Islands(&[Nccl])).spread(InTurn) => {
            library_tests!();
            tests! {
                properties: a_rank_on_each_gpu;
                failures: different_calls_are_shown, a_lost_rank_is_named;
                streams: graphs_replay_on_new_input;
            }
        }
        nccl_hidden: Setup::processes(Islands(&[Nccl])).spread(Hidden) => {
            tests! { properties: a_rank_on_each_gpu; }
        }
        nccl_kernels_and_cpus: Setup::processes(Islands(&[Nccl, Kernels, Host])).spread(InTurn) => {
            library_tests!();
            tests! { failures: different_calls_are_shown, a_lost_rank_is_named; }
        }
    }
}
