//! This machine as the hwloc library sees it. Its XML export goes through the same reader as a
//! saved file, so the two cannot differ.

use hwlocality::object::types::ObjectType;
use hwlocality::topology::builder::{BuildFlags, TypeFilter};
use hwlocality::topology::export::xml::XMLExportFlags;

use crate::topology::Parts;
use crate::{Error, sysfs, xml};

pub(crate) fn read() -> Result<Parts, Error> {
    let xml = export().map_err(|error| Error::Hwloc(error.to_string()))?;
    let mut parts = xml::unrestricted(&xml, "hwloc's export")?;
    // hwloc knows ROCm's devices only through a plugin, and not which of them may be opened.
    sysfs::rocm::fill("/".as_ref(), &mut parts.gpus);
    Ok(parts)
}

fn export() -> Result<String, Box<dyn std::error::Error>> {
    let builder = hwlocality::Topology::builder()
        // What is not allowed still shows which allowed CPUs are nearest to a GPU.
        .with_flags(BuildFlags::INCLUDE_DISALLOWED)?
        .with_type_filter(ObjectType::PCIDevice, TypeFilter::KeepImportant)?
        .with_type_filter(ObjectType::OSDevice, TypeFilter::KeepImportant)?;
    Ok(builder.build()?.export_xml(XMLExportFlags::empty())?.to_string())
}
