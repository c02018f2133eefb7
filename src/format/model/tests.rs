//! A model's file gives the model back, and one whose parts do not line up is refused.

use serde_json::{Value, json};

use super::packed::Packed;
use crate::model::Model;
use crate::model::tests::model_of_stores;

fn read(stored: &Value) -> crate::Result<Model> {
    Model::from_json(stored.to_string().as_bytes())
}

#[test]
fn a_model_is_the_same_after_it_is_written_and_read() {
    for noise in [0.0, 1.0] {
        let model = model_of_stores(noise);
        assert_eq!(read(&json!(model)).unwrap(), model);
    }
}

#[test]
fn a_group_without_a_posterior_has_only_the_keys_that_it_needs() {
    let stored = json!(model_of_stores(0.0));
    let mut keys = Vec::from_iter(stored["groups"]["fits"][0]["targets"][0].as_object().unwrap().keys());
    keys.sort();
    assert_eq!(keys, ["coefficients", "held_out_rmse", "intercept", "lambda", "mean_effects", "rmse"]);
}

#[test]
fn a_group_whose_parts_do_not_line_up_is_refused() {
    let whole = json!(model_of_stores(1.0));
    for (key, value) in [
        ("features", json!([0, 9])),
        ("fills", json!([])),
        ("targets", json!([])),
        ("targets/0/std_errors", json!([1.0])),
        ("targets/0/noise_variance", json!(null)),
        ("targets/0/intervals/centres", json!([1.0])),
        ("targets/0/intervals/packed_factor/shape", json!([1u64 << 60, 0])),
        ("targets/0/intervals/packed_factor/shape", json!([1, 4])),
        ("targets/0/intervals/packed_factor/values", json!("")),
        ("targets/0/intervals/packed_factor/nonzero", json!("?")),
    ] {
        let mut stored = whole.clone();
        *stored.pointer_mut(&format!("/groups/fits/1/{key}")).unwrap() = value;
        assert!(read(&stored).is_err(), "{key}");
    }
}

#[test]
fn packing_keeps_every_digit() {
    let mut random = fastrand::Rng::with_seed(1);
    for (height, width) in [(1, 0), (1, 1), (3, 7), (8, 8), (5, 13)] {
        let mut entry = || if random.bool() { 0.0 } else { (random.f64() - 0.5) * 10f64.powi(random.i32(-300..300)) };
        let rows = Vec::from_iter((0..height).map(|_| Vec::from_iter((0..width).map(|_| entry()))));
        let packed = Packed::of(&rows);
        assert!(packed.unpacked_bytes() >= 8 * height * width);
        assert_eq!(packed.into_rows().unwrap(), rows);
    }
}
