//! The JSON records that the benchmarks work on.

/// The bytes of an order, but for its note.
const FIELDS: usize = 165;

/// About `size` bytes of JSON, which depend only on the arguments. The note starts with `marker`.
pub(crate) fn order(id: u64, size: usize, marker: &str, masked: bool) -> String {
    let mut random = fastrand::Rng::with_seed(id);
    let (user, cents, items) = (random.u32(100_000..1_000_000), random.u32(100..100_000), random.u8(1..10));
    let status = ["placed", "paid", "shipped"][random.usize(..3)];
    let note: String = (FIELDS + marker.len()..size).map(|_| random.lowercase()).collect();
    let email = if masked { "***".into() } else { format!("user{user}@example.com") };
    format!(
        r#"{{"id":{id},"user":"user{user}","email":"{email}","cents":{cents},"items":{items},"status":"{status}","gift":false,"tags":["web","eu"],"note":"{marker}{note}"}}"#
    )
}
