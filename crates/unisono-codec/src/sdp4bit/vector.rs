//! The codec on vector registers.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::scheme::Scheme;
use crate::BLOCK_LEN;
use crate::grouped::vector::{
    Fold, Packer, Register, Row, Unpacker, kernel, prefetch, prefetch_line,
};
use crate::grouped::{Delivery, Layout, NAN, ROW_LEN, Scales};

/// By how many values a decoder asks for memory before it writes there.
const STORES_AHEAD: usize = 1024;

kernel! {
    pub(super) fn encode<V>(scheme: Scheme, values: &[f32], memory: &[f32], bytes: &mut [u8]) {
        let layout = scheme.layout(values.len());
        let (tiles, table) = bytes.split_at_mut(layout.code_bytes());
        let mut room = [MaybeUninit::uninit(); BLOCK_LEN / ROW_LEN];
        let rows = coefficients::<V>(scheme, values, memory, &mut room[..layout.rows]);

        let count = scheme.coefficients(values.len());
        for group in 0..layout.groups {
            let first = group * scheme.group_len;
            let members = first..count.min(first + scheme.group_len);
            layout.set_scales(table, group, scales(scheme, rows, members));
        }

        let mut groups = Groups::new(scheme, values.len(), table);
        let mut packer = Packer::new(layout, tiles);
        for (index, &row) in rows.iter().enumerate() {
            prefetch_line(values, BLOCK_LEN + BLOCK_LEN / 2 + index * ROW_LEN / 2);
            let [multiplier, centre] = groups.next_row(f32::recip);
            let scaled = (row - centre) * multiplier;
            let codes = scaled.unless_nan(scaled, Row::splat(0.0)).round_to_integer();
            packer.push(codes.shift_left(u32::BITS - scheme.bits as u32));
        }
        packer.finish();
    }
}

kernel! {
    pub(super) fn decode<V>(
        scheme: Scheme,
        bytes: &[u8],
        memory: &mut [f32],
        targets: &mut [f32],
        delivery: Delivery,
    ) {
        let layout = scheme.layout(targets.len());
        let (tiles, table) = bytes.split_at(layout.code_bytes());
        let mut groups = Groups::new(scheme, targets.len(), table);
        let mut unpacker = Unpacker::<V>::new(layout, tiles);
        let headroom = Row::splat(scheme.headroom());
        for row in 0..layout.rows {
            prefetch(targets, STORES_AHEAD + row * ROW_LEN);
            let [step, centre] = groups.next_row(|step| step);
            let codes = unpacker.next_row().shift_right_signed(u32::BITS - scheme.bits as u32);
            let mut shrunk = codes.convert_to_float() * step + centre;
            if scheme.is_transformed {
                shrunk = shrunk.transform();
            }
            let values = if scheme.is_difference {
                let held = Row::load(memory, row);
                shrunk = shrunk + held * Row::splat(scheme.headroom().recip());
                let values = (shrunk * headroom).settle();
                values.unless_nan(values, held).store(memory, row);
                values
            } else {
                (shrunk * headroom).settle()
            };
            values.deliver(delivery, targets, row);
        }
    }
}

/// Fills `room` with what is quantised.
#[inline(always)]
fn coefficients<'a, V: Register>(
    scheme: Scheme,
    values: &[f32],
    memory: &[f32],
    room: &'a mut [MaybeUninit<Row<V>>],
) -> &'a [Row<V>] {
    let shrinkage = Row::splat(scheme.shrinkage());
    for (row, place) in room.iter_mut().enumerate() {
        prefetch_line(values, BLOCK_LEN + row * ROW_LEN / 2);
        let mut shrunk = Row::load(values, row) * shrinkage;
        if scheme.is_difference {
            shrunk = shrunk - Row::load(memory, row) * shrinkage;
        }
        place.write(if scheme.is_transformed { shrunk.transform() } else { shrunk });
    }
    // SAFETY: every row has just been written.
    unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), room.len()) }
}

#[inline(always)]
fn scales<V: Register>(scheme: Scheme, rows: &[Row<V>], members: Range<usize>) -> Scales {
    let rows = &rows[members.start / ROW_LEN..members.end.div_ceil(ROW_LEN)];
    let (head, tail) = (members.start % ROW_LEN, members.end % ROW_LEN);
    // One member stands in for the lanes of other groups, since it changes no extreme.
    let member = Row::splat(rows[0].lanes()[head]);
    let (mut peak, mut least, mut greatest) = (Row::splat(0.0), member, member);
    for (index, &(mut row)) in rows.iter().enumerate() {
        if head > 0 && index == 0 {
            row = member.splice(head, row);
        }
        if tail > 0 && index == rows.len() - 1 {
            row = row.splice(tail, member);
        }
        peak = peak.integer_max(row.abs());
        if scheme.is_centred {
            (least, greatest) = (least.min(row), greatest.max(row));
        }
    }
    match peak.fold(Fold::Peak) {
        peak if scheme.is_centred && peak.is_finite() => {
            scheme.scales(least.fold(Fold::Least), greatest.fold(Fold::Greatest))
        }
        peak => scheme.scales(-peak, peak),
    }
}

/// Gives each lane the scales of its group, row after row.
struct Groups<'a> {
    layout: Layout,
    table: &'a [u8],
    group_len: usize,
    next_group: usize,
    /// Coefficients from the start of the next group on.
    remaining: usize,
    /// The end of the current group, counted from the start of the next row.
    end: usize,
    current: Scales,
}

impl<'a> Groups<'a> {
    #[inline(always)]
    fn new(scheme: Scheme, count: usize, table: &'a [u8]) -> Self {
        let (layout, remaining) = (scheme.layout(count), scheme.coefficients(count));
        let group_len = scheme.group_len;
        Self { layout, table, group_len, next_group: 0, remaining, end: 0, current: [0.0; 2] }
    }

    /// What `convert` makes of the steps, and the centres.
    #[inline(always)]
    fn next_row<V: Register>(&mut self, convert: impl Fn(f32) -> f32 + Copy) -> [Row<V>; 2] {
        if self.end == 0 {
            self.advance(convert);
        }
        let (mut factors, mut centres) = (Row::splat(self.current[0]), Row::splat(self.current[1]));
        while self.end < ROW_LEN {
            let column = self.end;
            self.advance(convert);
            factors = factors.splice(column, Row::splat(self.current[0]));
            centres = centres.splice(column, Row::splat(self.current[1]));
        }
        self.end -= ROW_LEN;
        [factors, centres]
    }

    #[inline(always)]
    fn advance(&mut self, convert: impl Fn(f32) -> f32) {
        if self.remaining == 0 {
            // The rest of the last row is coded like a group that is not finite, as zeros.
            (self.current, self.end) = ([NAN, 0.0], ROW_LEN);
            return;
        }
        let [step, centre] = self.layout.scales(self.table, self.next_group);
        let len = self.group_len.min(self.remaining);
        self.current = [convert(step), centre];
        self.next_group += 1;
        self.remaining -= len;
        self.end += len;
    }
}
