//! [`Parameters`] as a plugin reads them. C gets no errors to handle: the first is kept for later.

use std::ffi::{CString, c_void};

use unisono_types::{Error, Result};

use super::abi::{self, Text, string};
use crate::Parameters;

struct Reading<'a> {
    parameters: &'a mut Parameters,
    first_error: Option<Error>,
    /// What `text` has returned.
    texts: Vec<CString>,
}

/// Runs `create`. An error in the parameters comes before its own, which may only follow from that.
pub(super) fn lend<T>(
    parameters: &mut Parameters,
    create: impl FnOnce(&abi::Parameters) -> Result<T>,
) -> Result<T> {
    let mut reading = Reading { parameters, first_error: None, texts: Vec::new() };
    let created = create(&abi::Parameters {
        size: size_of::<abi::Parameters>() as u32,
        context: (&raw mut reading).cast(),
        flag,
        integer,
        number,
        choice,
        text,
        refuse,
        remark,
    });
    reading.first_error.map_or(created, Err)
}

/// `None` from the first error on, so that this one's key stays the culprit.
///
/// # Safety
/// `context` is that of a [`lend`] under way on this thread, and `key` is a C string. The functions
/// below have the same contract, for all their strings.
unsafe fn ask<T>(
    context: *mut c_void,
    key: Text,
    read: impl FnOnce(&mut Reading, &str) -> Result<T>,
) -> Option<T> {
    // SAFETY: the caller's contract.
    let (reading, key) = unsafe { (&mut *context.cast::<Reading>(), string(key)) };
    if reading.first_error.is_some() {
        return None;
    }
    read(reading, &key.unwrap_or_default()).map_err(|it| reading.first_error = Some(it)).ok()
}

unsafe extern "C" fn flag(context: *mut c_void, key: Text, fallback: i32) -> i32 {
    // SAFETY: the header's contract.
    let flag = unsafe { ask(context, key, |it, key| it.parameters.flag(key, fallback != 0)) };
    flag.map_or(fallback, i32::from)
}

unsafe extern "C" fn integer(
    context: *mut c_void,
    key: Text,
    least: i64,
    most: i64,
    fallback: i64,
) -> i64 {
    let read = |it: &mut Reading, key: &str| it.parameters.integer(key, least..=most, fallback);
    // SAFETY: the header's contract.
    unsafe { ask(context, key, read) }.unwrap_or(fallback)
}

unsafe extern "C" fn number(
    context: *mut c_void,
    key: Text,
    least: f64,
    most: f64,
    fallback: f64,
) -> f64 {
    let read = |it: &mut Reading, key: &str| it.parameters.number(key, least..=most, fallback);
    // SAFETY: the header's contract.
    unsafe { ask(context, key, read) }.unwrap_or(fallback)
}

unsafe extern "C" fn choice(context: *mut c_void, key: Text, choices: *const Text) -> i32 {
    // SAFETY: the header's contract, by which the list ends with a null.
    unsafe {
        let choices: Vec<_> = (0..).map_while(|index| string(*choices.add(index))).collect();
        let choices: Vec<_> = choices.iter().map(String::as_str).collect();
        ask(context, key, |it, key| it.parameters.choice(key, &choices)).unwrap_or(0) as i32
    }
}

unsafe extern "C" fn text(context: *mut c_void, key: Text, fallback: Text) -> Text {
    // SAFETY: the header's contract.
    let default = unsafe { string(fallback) }.unwrap_or_default();
    let read = |it: &mut Reading, key: &str| {
        let text = CString::new(it.parameters.text(key, &default)?);
        it.texts.push(text.map_err(|_| it.parameters.refuse(key, "must not contain a NUL"))?);
        Ok(it.texts[it.texts.len() - 1].as_ptr())
    };
    // SAFETY: the header's contract.
    unsafe { ask(context, key, read) }.unwrap_or(fallback)
}

unsafe extern "C" fn refuse(context: *mut c_void, key: Text, problem: Text) {
    // SAFETY: the header's contract.
    unsafe {
        let problem = string(problem).unwrap_or_default();
        ask::<()>(context, key, |it, key| Err(it.parameters.refuse(key, problem)));
    }
}

unsafe extern "C" fn remark(context: *mut c_void, key: Text, remark: Text) {
    // SAFETY: the header's contract.
    unsafe {
        let remark = string(remark).unwrap_or_default();
        ask(context, key, |it, key| {
            it.parameters.remark(key, remark);
            Ok(())
        });
    }
}
