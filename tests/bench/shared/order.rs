//! The orders that the benchmarks work on.

/// The bytes of an order's JSON, but for its note.
const FIELDS: usize = 165;

pub(crate) struct Order {
    pub(crate) id: u64,
    pub(crate) user: String,
    pub(crate) email: String,
    pub(crate) cents: u32,
    pub(crate) items: u8,
    pub(crate) status: &'static str,
    pub(crate) gift: bool,
    pub(crate) tags: [&'static str; 2],
    pub(crate) note: String,
}

impl Order {
    /// An order with about `size` bytes of JSON, which depends only on the arguments. The note starts with `marker`.
    pub(crate) fn new(id: u64, size: usize, marker: &str, masked: bool) -> Order {
        let mut random = fastrand::Rng::with_seed(id);
        let user = format!("user{}", random.u32(100_000..1_000_000));
        let email = if masked { "***".into() } else { format!("{user}@example.com") };
        let (cents, items) = (random.u32(100..100_000), random.u8(1..10));
        let status = ["placed", "paid", "shipped"][random.usize(..3)];
        let note = marker.chars().chain((FIELDS + marker.len()..size).map(|_| random.lowercase())).collect();
        Order { id, user, email, cents, items, status, gift: false, tags: ["web", "eu"], note }
    }

    pub(crate) fn json(&self) -> String {
        let Order { id, user, email, cents, items, status, gift, tags: [channel, region], note } = self;
        format!(
            r#"{{"id":{id},"user":"{user}","email":"{email}","cents":{cents},"items":{items},"status":"{status}","gift":{gift},"tags":["{channel}","{region}"],"note":"{note}"}}"#
        )
    }
}
