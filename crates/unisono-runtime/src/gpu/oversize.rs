//! Finds the users' schedules that are too large for the kernels.

use unisono_device::kernel::Table;
use unisono_device::kernel::abi::MAX_RANKS;
use unisono_schedule::{Channel, Lowering, Schedule};
use unisono_transport::{Rendezvous, Traffic};
use unisono_types::{Rank, Result};

use super::layout::Layout;
use super::resources::Resources;
use super::tiling::Tiling;

/// Marks the catalogue's schedules that are too large on any rank. All ranks call this.
pub(super) fn survey(resources: &Resources, meeting: &Rendezvous) -> Result<()> {
    let (rank, loaded) = (resources.membership.rank, &resources.membership.schedules.loaded);
    if loaded.is_empty() {
        return Ok(());
    }
    let own = loaded.iter().map(|it| !fits(&it.schedule, rank, resources.layout));
    let all: Vec<Vec<bool>> = meeting.exchange(Ok(own.collect()))?;
    let is_oversize = |index: usize| all.iter().any(|theirs| theirs[index]);
    let mut oversize = loaded.iter().filter(|it| is_oversize(it.listing.index));
    oversize.try_for_each(|it| it.set_oversize(rank == 0))
}

/// It must fit however it is lowered, since ranks make some of those choices each by itself.
fn fits(schedule: &Schedule, rank: Rank, layout: Layout) -> bool {
    let outline = &schedule.outline;
    let has_room = |packets| {
        let (messages, slots) = (outline.messages_per_pair, outline.slots);
        Tiling { layout, traffic: Traffic::Collective, packets, port: false, messages, slots }
            .tile_bytes(None)
            > 0
    };
    let lowering = |bits: u8| {
        let [packets, peers_write, premultiplied, in_place, lend_input, lend_output] =
            std::array::from_fn(|bit| bits >> bit & 1 == 1);
        let lowering =
            Lowering { packets, peers_write, premultiplied, in_place, lend_input, lend_output };
        let occurs = !(packets && (lend_input || lend_output))
            && (!peers_write || (lend_input && lend_output));
        (occurs && (!premultiplied || outline.collective.reduces())).then_some(lowering)
    };
    let has_table = |lowering: Lowering| {
        let program = lowering.lower(outline, rank, |it| schedule.shares[it].clone(), |_| false);
        Table::new(&program, true).is_ok()
    };
    let may_pack = matches!(schedule.channels()[..], [] | [Channel::Packets, ..]);
    outline.most_segments() <= MAX_RANKS
        && has_room(may_pack)
        && (0..1 << 6).filter_map(lowering).all(has_table)
}

#[cfg(test)]
mod tests {
    use unisono_formats::ScheduleFile;
    use unisono_schedule::Algorithm::{Ring, TwoPhase};
    use unisono_types::{Collective, DataType, Hosts, Operator};

    use super::*;
    use crate::Settings;
    use crate::schedules::{Catalogue, Demand, Site};

    #[test]
    fn a_port_schedule_that_the_kernels_cannot_take_fails_only_the_job_that_asked_for_it() {
        let (collective, hosts) = (Collective::AllReduce, &Hosts::single(2));
        let schedule = TwoPhase.schedule(collective, hosts, 0).unwrap().over(Channel::Port);
        let mut settings = Settings::default();
        settings.schedules.give(ScheduleFile::new("large", schedule).unwrap().into());
        let load = |settings: &Settings| {
            Catalogue::new(Site { settings, hosts, runs_kernels: true }, false).unwrap()
        };
        let refusal = load(&settings).loaded[0].set_oversize(false).unwrap_err().to_string();
        assert!(refusal.contains("`large`: it is too large for the kernels"), "{refusal}");

        settings.schedules.bequeath();
        let (catalogue, data_type, operator) = (load(&settings), DataType::F32, Operator::Sum);
        let demand =
            Demand { collective, root: 0, data_type, operator, bytes: Some(64), is_on_gpu: true };
        assert!(catalogue.meeting(demand).is_some());
        catalogue.loaded[0].set_oversize(false).unwrap();
        assert!(catalogue.meeting(demand).is_none() && !catalogue.loaded[0].needs_proxy());
        assert!(catalogue.reasons(demand)[0].contains("not used, since it is too large"));
    }

    #[test]
    fn a_schedule_needs_room_in_the_table_and_in_the_rings() {
        let fit = |ranks, blocks| {
            let ring = Ring.schedule(Collective::AllReduce, &Hosts::single(ranks), 0).unwrap();
            fits(&ring, 1, Layout { blocks, ranks })
        };
        assert!(fit(4, 33) && fit(16, 8));
        assert!(!fit(16, 64), "30 messages leave no room for packets in 512 cells");
        assert!(!fit(48, 1), "it has more entries than a block has threads");
    }
}
