//! The zones of the times of two scans that merge.

use std::collections::BTreeSet;

use super::shard::Scan;
use crate::runtime::error::{Error, Result};
use crate::runtime::time::{ZonesSeen, Zoning};
use crate::terms::{Role, Terms};

/// What a scan knows of the column `name`: the zone that its times were put into, and the zones that they showed.
/// Scans of versions 1 and 2 did not note those.
fn zones_in<'a>(scan: &'a Scan, name: &str) -> Option<(Option<&'a str>, Option<&'a ZonesSeen>)> {
    let (id, column) = scan.choice.recipe.terms.each_column().find(|(_, column)| column.name == name)?;
    Some((column.zone.zone_name(), scan.moments.tally().zones.get(&id.index())))
}

/// Gives each time of `joint` the zone that either scan has for it. It fails if their times cannot be compared.
pub(super) fn join_zones(joint: &mut Terms, scans: [&Scan; 2]) -> Result<()> {
    let times = Vec::from_iter(joint.each_column().filter(|(_, column)| column.role == Role::Time).map(|(id, _)| id));
    for id in times {
        let name = joint[id].name.clone();
        let mut seen = ZonesSeen::default();
        let mut pinned = None;
        let mut has_unknown_clocks = false;
        for scan in scans.into_iter().filter(|scan| scan.rows() > 0) {
            match zones_in(scan, &name) {
                Some((zone, Some(own))) => {
                    seen.merge(own);
                    pinned = pinned.or(zone);
                    seen.names.extend(zone.filter(|_| !own.has_none).map(str::to_owned));
                }
                Some((Some(zone), None)) => {
                    seen.merge(&ZonesSeen { names: BTreeSet::from([zone.to_owned()]), ..ZonesSeen::default() });
                    pinned = pinned.or(Some(zone));
                }
                Some((None, None)) => has_unknown_clocks = true,
                None => {}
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
