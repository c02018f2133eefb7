//! Tests of the real binary, each in a fresh folder. They share one test program, which links once.

mod backtest;
mod bad_input;
mod cases;
mod choosing;
mod commands;
mod csv;
mod formats;
mod formulas;
mod many_levels;
mod nights;
mod oracle;
mod outputs;
mod penalties;
mod published;
mod retraining;
mod rows;
mod sound_models;
mod stored;
mod support;
mod values;
mod wide;
