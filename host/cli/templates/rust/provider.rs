//! Chooses the topics of one region, such as `eu.orders`.

use spouthost_sdk::{Settings, TopicPattern};

fn provide(settings: &Settings, _topics: &[String]) -> Result<TopicPattern, String> {
    let region: &str = settings.get("region")?.unwrap_or("eu");
    let include = format!(r"{region}\..*");
    Ok(TopicPattern { include, exclude: None })
}

spouthost_sdk::provider!(fn provide);
