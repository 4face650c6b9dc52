//! Chooses one region's topics: with `settings = { region = "eu" }`, those such as `eu.orders` and `orders-eu`.

use spouthost_sdk::{Settings, TopicPattern};

fn by_region(settings: &Settings, _topics: &[String]) -> Result<TopicPattern, String> {
    let region: &str = settings.require("region")?;
    if region.is_empty() || !region.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-') {
        return Err("the setting `region` must be letters, digits and hyphens, such as \"eu\"".into());
    }
    Ok(TopicPattern { include: format!("(.*[._-])?{region}([._-].*)?"), exclude: None })
}

spouthost_sdk::provider!(fn by_region);
