//! A cause code, once documented, stays.

use super::{each_release, first_column};

#[test]
#[ignore = "builds the releases"]
fn every_cause_is_still_documented() {
    let ours = first_column(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/troubleshooting.md")));
    each_release(|old| {
        let mut lost = first_column(&old.page("troubleshooting.md"));
        lost.retain(|code| !ours.contains(code));
        assert!(lost.is_empty(), "{lost:?}");
    });
}
