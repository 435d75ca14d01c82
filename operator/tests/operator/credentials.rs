//! Certificates are kept while sound, and replaced without a gap in trust.

use std::time::{Duration, SystemTime};

use tpucache_operator::decide::credentials::{Data, Trust};

use crate::scene::labels as data;

const DAY: Duration = Duration::from_secs(24 * 3600);

fn first(now: SystemTime) -> Trust {
    Trust::renew(&Data::new(), &Data::new(), &[], now).unwrap()
}

fn renew(trust: &Trust, now: SystemTime) -> Trust {
    Trust::renew(&data(&trust.of_authority()), &data(&trust.of_server()), &[], now).unwrap()
}

/// Pods that have the old Secret and pods that have the new one must accept each other.
#[track_caller]
fn assert_compatible(old: &Trust, new: &Trust, now: SystemTime) {
    for (shown, judge) in [(old, new), (new, old)] {
        Trust { authorities: judge.authorities.clone(), ..shown.clone() }.verify(now).unwrap();
    }
}

#[test]
fn a_certificate_is_kept_until_the_last_third_of_its_year() {
    let now = SystemTime::now();
    let trust = first(now);
    assert!(renew(&trust, now + DAY * 240) == trust);
    let renewed = renew(&trust, now + DAY * 250);
    assert!(renewed.certificate != trust.certificate && renewed.authorities == trust.authorities);
    assert!(trust.verify(now + DAY * 400).is_err() && renewed.verify(now + DAY * 400).is_ok());
}

#[test]
fn twenty_years_of_renewals_never_leave_a_gap() {
    let start = SystemTime::now();
    let mut trust = first(start);
    let mut authorities = vec![trust.authority_key.clone()];
    for now in (1..240).map(|month| start + DAY * 30 * month) {
        let renewed = renew(&trust, now);
        assert_compatible(&trust, &renewed, now);
        authorities.push(renewed.authority_key.clone());
        trust = renewed;
    }
    authorities.dedup();
    assert_eq!(authorities.len(), 3);
}

#[test]
fn either_secret_can_be_lost_without_a_gap() {
    let now = SystemTime::now();
    let trust = first(now);
    let (ca, server) = (data(&trust.of_authority()), data(&trust.of_server()));
    for (ca, server) in [(&ca, &Data::new()), (&Data::new(), &server)] {
        let mended = Trust::renew(ca, server, &[], now).unwrap();
        assert_compatible(&trust, &mended, now);
        assert!(renew(&mended, now) == mended);
    }
}

#[test]
fn a_key_that_does_not_fit_its_certificate_is_replaced() {
    let now = SystemTime::now();
    let (trust, other) = (first(now), first(now));
    let wrong_key = Trust { key: other.key, ..trust.clone() };
    renew(&wrong_key, now).verify(now).unwrap();
    let wrong_ca_key = Trust { authority_key: other.authority_key, ..trust };
    renew(&renew(&wrong_ca_key, now), now + DAY * 300).verify(now + DAY * 400).unwrap();
}
