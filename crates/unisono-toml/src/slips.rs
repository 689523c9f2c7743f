//! Guesses what a misspelt name was meant to be.

/// The name among `known` that `name` is probably a slip for.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let scored = known.into_iter().map(|it| (strsim::jaro_winkler(&name, &it.to_lowercase()), it));
    scored.filter(|&(score, _)| score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

/// What to write instead of `name`: the likeliest of `known`, and then all of them.
pub fn advice(name: &str, known: &[&str]) -> String {
    match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`? Choose from {}", known.join(", ")),
        None => format!("choose from {}", known.join(", ")),
    }
}
