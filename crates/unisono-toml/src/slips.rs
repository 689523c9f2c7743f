//! Guesses what a misspelt name was meant to be.

/// The name among `known` that `name` is probably a slip for.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    likeliest(name, known, strsim::jaro_winkler, 0.8)
}

/// As [`nearest`], but only a letter or two away: for a `name` that may be right as it stands, as
/// `host_gpu_num` is beside `host_nic_num`.
pub fn nearly_same<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    likeliest(name, known, strsim::normalized_damerau_levenshtein, 0.75)
}

/// What to write instead of `name`: the likeliest of `known`, and then all of them.
pub fn advice(name: &str, known: &[&str]) -> String {
    match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`? Choose from {}", known.join(", ")),
        None => format!("choose from {}", known.join(", ")),
    }
}

fn likeliest<'a>(
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
    likeness: fn(&str, &str) -> f64,
    least: f64,
) -> Option<&'a str> {
    let name = name.to_lowercase();
    let scored = known.into_iter().map(|it| (likeness(&name, &it.to_lowercase()), it));
    scored.filter(|&(score, _)| score > least).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}
