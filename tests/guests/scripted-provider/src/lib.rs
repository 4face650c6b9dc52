//! A topic provider that does as its settings say.
//!
//! | Setting | Effect |
//! |---|---|
//! | `include`, `exclude` | The pattern that it returns. By default, exactly the topics that it is given |
//! | `fail_on = "topic"` | Returns the error `saw topic` while that topic is in the list |
//! | `panic_on = "topic"`, `loop_on = "topic"` | Panics, or loops for ever, while that topic is in the list |

use spouthost_sdk::{Settings, TopicPattern};

fn choose(settings: &Settings, topics: &[String]) -> Result<TopicPattern, String> {
    let listed = |name| settings.get::<&str>(name).map(|wanted| topics.iter().find(|topic| Some(&***topic) == wanted));
    if let Some(topic) = listed("fail_on")? {
        return Err(format!("saw {topic}"));
    }
    if let Some(topic) = listed("panic_on")? {
        panic!("saw {topic}");
    }
    while listed("loop_on")?.is_some() {
        std::hint::black_box(());
    }
    Ok(TopicPattern {
        include: settings.get::<&str>("include")?.map_or_else(|| topics.join("|").replace('.', r"\."), String::from),
        exclude: settings.get::<&str>("exclude")?.map(String::from),
    })
}

spouthost_sdk::provider!(fn choose);
