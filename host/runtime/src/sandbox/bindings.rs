//! The code generated from `wit/plugin.wit`, for one world that has every interface, so that they share their types.

pub(super) use exports::spout::plugin::{packed_transformer, pattern_provider, record_transformer};
pub(super) use spout::plugin::types;

wasmtime::component::bindgen!({
    path: "wit",
    inline: "
        package spout:host;

        world any-plugin {
            include spout:plugin/fast-transformer@1.0.0;
            include spout:plugin/topic-provider@1.0.0;
        }
    ",
    world: "spout:host/any-plugin",
    ownership: Borrowing { duplicate_if_necessary: true },
});

/// The code for what the host gives plugins besides WASI.
pub(super) mod imports {
    pub(in crate::sandbox) use self::spout::lookup::source;
    pub(in crate::sandbox) use self::spout::state::{batch, store};

    wasmtime::component::bindgen!({
        path: ["wit/state", "wit/lookup"],
        inline: "
            package spout:host;

            world services {
                include spout:state/imports@1.0.0;
                include spout:lookup/imports@0.1.0;
            }
        ",
        world: "spout:host/services",
        imports: { default: trappable },
    });
}
