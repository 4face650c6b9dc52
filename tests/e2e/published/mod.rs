//! What users were shown or given still works: the manual, the demo, the chart and the first release.

mod change_data;
mod chart;
mod cookbook;
mod demo;
mod man_pages;
mod manual;
mod released;
