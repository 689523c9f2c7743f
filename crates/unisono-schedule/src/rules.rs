//! The rules that an outline or a single step can break on its own.

use unisono_types::{Collective, Fingerprint, Hosts, Rank};

use crate::{Buffer, Chunk, Coding, Form, Operand, Outline, Promise, Share, Step};

/// The most pieces in a segment, and the most scratch chunks on a rank.
const MAX_CHUNKS: usize = 1 << 20;

/// What a schedule needs, as stated in the bounds of its [`Outline`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs {
    pub(crate) slots: usize,
    pub(crate) messages_per_pair: usize,
    pub(crate) wide: bool,
    pub(crate) stages: usize,
}

impl Default for Needs {
    fn default() -> Self {
        Self { slots: 0, messages_per_pair: 0, wide: false, stages: 1 }
    }
}

impl Needs {
    /// The tightest bounds that hold for `shares`.
    pub(crate) fn of(shares: &[Share], hosts: &Hosts) -> Self {
        let mut needs = Self::default();
        for (rank, share) in shares.iter().enumerate() {
            let is_remote = |peer| !hosts.are_together(rank, peer);
            let mut receivers: Vec<_> = share.steps.iter().flat_map(Step::receivers).collect();
            receivers.retain(|&peer| !is_remote(peer));
            receivers.sort_unstable();
            let busiest = receivers.chunk_by(Rank::eq).map(<[Rank]>::len).max().unwrap_or(0);
            needs.messages_per_pair = needs.messages_per_pair.max(busiest);
            needs.slots = needs.slots.max(share.slots(is_remote));
            needs.wide |= share.steps.iter().any(is_wide);
            let stages = share.steps.iter().map(|step| step.stage.saturating_add(1));
            needs.stages = stages.fold(needs.stages, usize::max);
        }
        needs
    }

    /// An outline with these bounds.
    pub(crate) fn outline(
        self,
        collective: Collective,
        ranks: usize,
        root: Rank,
        pieces: usize,
    ) -> Outline {
        let Self { slots, messages_per_pair, wide, stages } = self;
        let custom_segments = [0; 2];
        Outline {
            collective,
            ranks,
            root,
            pieces,
            slots,
            messages_per_pair,
            wide,
            stages,
            custom_segments,
        }
    }
}

pub(crate) fn operands(step: &Step) -> impl Iterator<Item = &Operand> {
    step.sources.iter().chain(&step.targets)
}

fn is_wide(step: &Step) -> bool {
    let is_wide = |form| matches!(form, Form::Wide | Form::Coded(Coding { wide: true, .. }));
    operands(step).filter_map(Operand::form).any(is_wide)
}

/// Says why no call can have this collective, rank count and root, if none can.
pub fn check_call(collective: Collective, ranks: usize, root: Rank) -> Result<(), String> {
    let most = Fingerprint::MAX_RANKS;
    if !(1..=most).contains(&ranks) {
        Err(format!("a schedule has 1 to {most} ranks, not {ranks}"))
    } else if collective == Collective::SendRecv && ranks != 2 {
        Err(format!("a send-recv has 2 ranks, not {ranks}"))
    } else if root >= ranks {
        Err(format!("root {root} is not one of the {ranks} ranks"))
    } else if root != 0 && !collective.has_root() {
        Err(format!("{collective} has no root, so root must be 0, not {root}"))
    } else {
        Ok(())
    }
}

/// Says why no schedule can have this outline on these hosts, if none can.
pub(crate) fn check_outline(outline: &Outline, hosts: &Hosts) -> Result<(), String> {
    check_call(outline.collective, outline.ranks, outline.root)?;
    if hosts.ranks() != outline.ranks {
        return Err(format!(
            "the hosts hold {} ranks, but the outline has {}",
            hosts.ranks(),
            outline.ranks
        ));
    }
    let segments = if outline.collective.is_custom() { 1..=Promise::MAX_SEGMENTS } else { 0..=0 };
    if let Some(found) = outline.custom_segments.iter().find(|it| !segments.contains(it)) {
        let (collective, (least, most)) = (outline.collective, segments.into_inner());
        return Err(format!(
            "a buffer of {collective} has {least} to {most} segments of the user's, not {found}"
        ));
    }
    match outline.pieces {
        1..=MAX_CHUNKS => Ok(()),
        pieces => Err(format!("a segment has 1 to {MAX_CHUNKS} pieces, not {pieces}")),
    }
}

/// Says why a schedule with this outline cannot make this promise, if it cannot.
pub(crate) fn check_promise(outline: &Outline, promise: Option<&Promise>) -> Result<(), String> {
    let collective = outline.collective;
    match promise {
        None if collective.is_custom() => Err(format!("{collective} needs a result")),
        None => Ok(()),
        Some(it) if (it.collective(), it.segments()) == (collective, outline.custom_segments) => {
            it.check(outline.ranks)
        }
        Some(_) => Err(format!("the result is not that of this {collective}")),
    }
}

/// Says what is wrong with step `index` of `rank`, in words that follow the step's name.
pub(crate) fn check_step(
    outline: &Outline,
    rank: Rank,
    index: usize,
    step: &Step,
) -> Result<(), String> {
    if step.sources.is_empty() || step.targets.is_empty() {
        return Err("needs at least one source and one target".into());
    }
    for &operand in operands(step).chain([&Operand::Chunk(step.extent)]) {
        check_operand(outline, rank, operand)?;
    }
    let mut written = step.targets.iter().filter_map(Operand::chunk);
    if let Some(chunk) = written.find(|chunk| chunk.buffer == Buffer::Input) {
        return Err(format!("writes {chunk}, but the input is read-only"));
    }
    check_forms(outline.collective, step)?;
    match step.after.iter().find(|&&earlier| earlier >= index) {
        Some(other) => Err(format!("waits for step {other}, which is not listed before it")),
        None => Ok(()),
    }
}

fn check_forms(collective: Collective, step: &Step) -> Result<(), String> {
    let mut codings = step.targets.iter().filter_map(Operand::coding);
    if codings.next().is_some_and(|first| codings.any(|other| other != first)) {
        return Err("makes two kinds of frame, so its targets would differ".into());
    }
    let combines = step.sources.len() > 1 || step.completes;
    if !collective.reduces() {
        if combines || is_wide(step) {
            return Err(format!("reduces or widens, but {collective} only moves data"));
        }
        return Ok(());
    }
    let is_plain = |operand: &Operand| match operand {
        Operand::Chunk(chunk) => chunk.buffer == Buffer::Input,
        _ => operand.form() == Some(Form::Plain),
    };
    if step.targets.iter().any(is_plain) && (combines || !step.sources.iter().all(is_plain)) {
        return Err("passes on as plain what is no longer one rank's untouched input".into());
    }
    Ok(())
}

fn check_operand(outline: &Outline, rank: Rank, operand: Operand) -> Result<(), String> {
    match operand {
        Operand::Chunk(chunk @ Chunk { buffer, index }) => {
            match outline.segments(rank, buffer) * outline.pieces {
                0 => Err(format!("uses {chunk}, but the rank has no such buffer")),
                chunks if index < chunks => Ok(()),
                chunks => Err(format!("uses {chunk}, but the last one is {}", chunks - 1)),
            }
        }
        Operand::Scratch(index, _) if index >= MAX_CHUNKS => {
            Err(format!("uses scratch chunk {index}, but a rank has at most {MAX_CHUNKS}"))
        }
        Operand::Peer(peer, _) if peer == rank => Err("names its own rank as a peer".into()),
        Operand::Peer(peer, _) if peer >= outline.ranks => {
            Err(format!("names rank {peer}, but there are {} ranks", outline.ranks))
        }
        Operand::Scratch(..) | Operand::Peer(..) => Ok(()),
    }
}
