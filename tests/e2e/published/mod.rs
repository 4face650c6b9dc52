//! What users were shown or given still works: the manual, the demo and the first release.

mod change_data;
mod cookbook;
mod demo;
mod manual;
mod released;
