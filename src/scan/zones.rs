//! The zones of the times of two scans that merge.

use super::shard::Scan;
use crate::runtime::error::{Error, Result};
use crate::runtime::time::{ZonesSeen, Zoning};
use crate::terms::{Role, Terms};

/// Gives each time of `joint` the zone that either scan has for it. It fails if their times cannot be compared.
pub(super) fn join_zones(joint: &mut Terms, scans: [&Scan; 2]) -> Result<()> {
    let times = Vec::from_iter(joint.each_column().filter(|(_, column)| column.role == Role::Time).map(|(id, _)| id));
    for id in times {
        let name = joint[id].name.clone();
        let mut seen = ZonesSeen::default();
        let mut pinned = None;
        let mut has_unknown_clocks = false;
        for scan in scans.into_iter().filter(|scan| scan.rows() > 0) {
            let mut columns = scan.choice.recipe.terms.each_column();
            let Some((id, column)) = columns.find(|(_, column)| column.name == name) else { continue };
            // The zone that its times were put into, and those that they showed, which versions 1 and 2 did not note.
            let zone = column.zone.zone_name();
            let shown = scan.moments.tally().zones.get(&id.index());
            pinned = pinned.or(zone);
            has_unknown_clocks |= zone.is_none() && shown.is_none();
            if let Some(shown) = shown {
                seen.merge(shown);
            }
            if shown.is_none_or(|shown| !shown.has_none) {
                seen.names.extend(zone.map(str::to_owned));
            }
        }
        if has_unknown_clocks && pinned.is_some() && joint.time_use(id).clock {
            let message = "an earlier release did not note the time zone of one scan; scan that one's rows again";
            return Err(Error::input(message).in_column(&name));
        }
        joint.columns[id.index()].zone = pinned.map_or(Zoning::Unknown, |zone| Zoning::Zone(zone.to_owned()));
        joint.settled_zone(id, &seen, &scans[0].choice.recipe.pass)?;
    }
    Ok(())
}
