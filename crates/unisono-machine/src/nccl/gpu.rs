//! The `<gpu>` element, with its `<nvlink>` and `<c2c>` children.

use unisono_types::Result;

use super::{Element, Import};
use crate::machine::{Bundle, Gpu, Target};
use crate::pci::{Address, Identity};

/// The class that NCCL gives to the NVLink end of a POWER processor.
const CPU_CLASS: u32 = 0x06_80_01;

impl<'a> Import<'a> {
    /// The GPU at `pci`, which in a partial file says nothing more about it.
    pub(super) fn gpu(&mut self, pci: Element<'a>, address: Address) -> Result<Gpu> {
        let mut elements = pci.children().filter(|child| child.name() == "gpu");
        let Some(gpu) = elements.next() else { return Ok(Gpu::default()) };
        // Each rank on a shared GPU repeats all of the GPU's links.
        self.divided.extend(elements.next().map(|_| address.to_string()));

        let rank = gpu.integer::<i64>("rank")?.and_then(|rank| usize::try_from(rank).ok());
        if let Some((rank, first)) =
            rank.and_then(|rank| Some((rank, self.ranks.insert(rank, gpu)?)))
        {
            return Err(gpu.refuse(format_args!("line {} has `rank` {rank} too", first.line())));
        }
        let sm = gpu.integer("sm")?;
        let mut bundles = Vec::new();
        for child in gpu.children() {
            let count = || child.required("count", Element::integer);
            match child.name() {
                "nvlink" => bundles.push(Bundle::nvlinks(target(child)?, count()?, None, sm)),
                "c2c" => match (count()?, child.required::<u32>("bw", Element::integer)?) {
                    (1.., 0) => return Err(child.refuse("`bw` takes a speed above 0")),
                    (count, mb_per_s) => bundles.push(Bundle::c2c(count, mb_per_s.into())),
                },
                _ => self.pass_over(child, gpu)?,
            }
        }
        Ok(Gpu { model: None, rank, bundles })
    }
}

fn target(nvlink: Element) -> Result<Target> {
    let class = nvlink.code("tclass")?;
    if class == Some(CPU_CLASS) {
        return Ok(Target::Cpu);
    }
    if class.is_some() && !(Identity { class, ..Identity::default() }).is_accelerator() {
        return Ok(Target::Switch);
    }
    nvlink.required("target", Element::address).map(Target::Gpu)
}
