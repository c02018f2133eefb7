//! Published results on public data. `RIDGE_STREAM_DATA` names the folder that holds it.

use std::io::Read;

use serde_json::Value;

use crate::support::*;

fn data(name: &str) -> String {
    format!("{}/{name}", std::env::var("RIDGE_STREAM_DATA").expect("RIDGE_STREAM_DATA names the data folder"))
}

fn reference(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(data(name)).unwrap()).unwrap()
}

/// The fewest correct digits, as NIST counts them. Its lists start with the intercept.
fn digits(mut found: Vec<f64>, certified: &Value, has_intercept: bool) -> f64 {
    found.rotate_right(1);
    let certified = certified.as_array().unwrap().iter().map(|text| text.as_str().unwrap().parse::<f64>().unwrap());
    let errors = found[usize::from(!has_intercept)..]
        .iter()
        .zip(certified)
        .map(|(found, value)| (found - value).abs() / if value == 0.0 { 1.0 } else { value.abs() });
    -errors.fold(1e-16, f64::max).log10()
}

#[test]
#[ignore = "needs the data folder"]
fn nist_certified_values() {
    let sets = reference("nist/certified.json");
    assert_eq!(sets.as_object().unwrap().len(), 11);
    for (name, set) in sets.as_object().unwrap() {
        let (text, has_intercept) =
            (std::fs::read_to_string(data(&format!("nist/{name}.csv"))).unwrap(), set["intercept"] == true);
        let (folder, (header, rows)) = (Folder::with(&text), text.split_once('\n').unwrap());
        folder.write("many.csv", format!("{header}\n{}", rows.repeat(5000)));
        let fit = |flags: &str| {
            folder.fit(&format!(
                "{flags} -l 0 --degree {} {}",
                set["degree"],
                if has_intercept { "" } else { "--no-intercept" }
            ))
        };
        let found = ["-i t.csv", "-i many.csv", "-i t.csv --precise", "-i many.csv --precise"]
            .map(|flags| digits(fit(flags).answer(), &set["coefficients"], has_intercept));
        let posterior = fit("-i t.csv --posterior");
        let errors = digits(
            [floats(posterior.get("std_errors")), vec![float(posterior.get("intercept_std_error"))]].concat(),
            &set["std_errors"],
            has_intercept,
        );
        println!("{name}: {found:.1?}, standard errors {errors:.1}");
        assert!(found[0].min(found[1]) >= 9.0 && found[2].min(found[3]) >= 13.0 && errors >= 8.0);
    }
}

#[test]
#[ignore = "needs the data folder"]
fn the_prostate_tables() {
    let (folder, tables, input) =
        (Folder::new(), reference("prostate/esl_tables.json"), data("prostate/prostate_std_train.csv"));
    let rotated =
        |values: &Value| (floats(values)[1..].iter().chain(&floats(values)[..1]).copied()).collect::<Vec<_>>();
    let (fit, table) = (
        folder.fit(&format!("-i {input} -t lpsa --exclude lpsa_centred -l 0 --posterior")),
        &tables["published"]["table_3_2"],
    );
    assert_within(&fit.answer(), &rotated(&table["coefficient"]), 0.0051);
    assert_within(&floats(fit.get("std_errors")), &rotated(&table["std_error"])[..8], 0.0051);
    let fit = folder.fit(&format!("-i {input} -t lpsa_centred --exclude lpsa --no-standardize --no-intercept --df 5"));
    assert_close(&[float(fit.get("lambda"))], &[24.1764], 1e-5);
    assert_within(
        &fit.answer()[..8],
        &rotated(&tables["published"]["table_3_3"]["ridge"]["coefficients"])[..8],
        0.00051,
    );
}

#[test]
#[ignore = "needs the data folder"]
fn short_wide_data_by_leave_one_out() {
    for (file, flags, expected) in
        [("riboflavin", "--lambda-grid 100", 0.469), ("gasoline", "--lambda-grid 0.001 -t octane", 0.224)]
    {
        let fit =
            Folder::new().fit(&format!("-i {} --no-standardize -l loo {flags}", data(&format!("wide/{file}.csv"))));
        assert_within(&[fit.scores()[0].sqrt()], &[expected], 5e-4);
    }
}

#[test]
#[ignore = "needs the data folder"]
fn the_clothing_reviews() {
    let (folder, path, mut text) = (Folder::new(), data("wide/clothing_reviews.svm.gz"), String::new());
    let fit = folder.fit(&format!("-i {path} -l 100"));
    let objective = float(fit.get("rmse")).powi(2) * 22_641.0
        + 100.0 * floats(fit.get("coefficients")).iter().map(|theta| theta * theta).sum::<f64>();
    assert_close(&[objective], &[8_972.485_343], 1e-6);
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    for (name, is_test) in [("train.svm", false), ("test.svm", true)] {
        folder.write(
            name,
            String::from_iter(
                text.split_inclusive('\n').enumerate().filter(|(k, _)| (k % 5 == 0) == is_test).map(|line| line.1),
            ),
        );
    }
    let r2 = |lambda: &str| {
        (
            folder.ok(&format!("-i train.svm -l {lambda}")),
            float(&folder.json("evaluate -i test.svm")["targets"][0]["r2"]),
        )
            .1
    };
    let (chosen, best) = (r2("auto"), ["30", "60", "100", "200", "400"].map(r2).into_iter().fold(0.0, f64::max));
    println!("held-out R² {chosen}, and {best} at the best fixed lambda");
    assert!(chosen > best - 0.01);
}

#[test]
#[ignore = "needs the data folder"]
fn other_writers_parquet_files() {
    let (folder, mut checked) = (Folder::new(), 0);
    for (file, expected) in reference("parquet-testing/expected.json").as_object().unwrap() {
        for (column, facts) in
            expected["columns"].as_object().unwrap().iter().filter(|(_, facts)| facts.get("mean").is_some())
        {
            let run: Run = folder
                .command("-l 1 --exclude * -o - -q -i")
                .arg(data(&format!("parquet-testing/{file}")))
                .args(["-t", column])
                .output()
                .unwrap()
                .into();
            println!("{file}: {column}");
            match facts["mean"].as_f64() {
                Some(0.0) => assert_zero(
                    &Fitted { model: serde_json::from_str(&run.ok()).unwrap(), summary: Value::Null }.answer(),
                    1e-9,
                ),
                Some(mean) => assert_close(
                    &Fitted { model: serde_json::from_str(&run.ok()).unwrap(), summary: Value::Null }.answer(),
                    &[mean],
                    1e-9,
                ),
                None => run.failed(1, &[]),
            }
            checked += 1;
        }
    }
    assert!(checked > 100);
}
