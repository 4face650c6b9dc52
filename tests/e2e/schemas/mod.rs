//! Decoding and encoding through a real schema registry, judged by Confluent's own serializers.

mod commands;
mod damaged;
mod decoding;
mod files;
mod fixtures;
mod guarantees;
mod headers;
mod latest;
mod logins;
mod lookups;
mod main_job;
mod misfits;
mod outages;
mod source_schemas;
mod tenants;
mod volume;
