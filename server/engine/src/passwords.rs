//! Hashing and checking the passwords of links, off the workers and a few at a time.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use hopwire_base::{Tasks, blocking};
use hopwire_core::link::MOST_PASSWORD_BYTES;
use hopwire_core::{Error, Result};
use tokio::sync::Semaphore;

use crate::Guess;

/// Each takes a core and 19 MiB for some 20 ms.
static RUNNING: Semaphore = Semaphore::const_new(2);
/// About a second's work. Visitors beyond that are refused.
static WAITING_VISITORS: Semaphore = Semaphore::const_new(64);

pub async fn hash(tasks: &Tasks, password: String) -> Result<String> {
    if !(1..=MOST_PASSWORD_BYTES).contains(&password.len()) {
        return Err(Error::invalid(
            "password",
            format_args!("must be 1 to {MOST_PASSWORD_BYTES} bytes long"),
        ));
    }
    let hash = move || {
        Argon2::default()
            .hash_password(password.as_bytes())
            .map(|hash| hash.to_string())
    };
    in_turn(tasks, hash).await?.map_err(|_| Error::internal())
}

/// Makes a quick hash of something that holds a password as costly to guess at as [`hash`].
pub async fn stretch(tasks: &Tasks, quick: u64, salt: [u64; 2]) -> Result<u64> {
    let hash = move || {
        let (salt, mut slow) = (salt.map(u64::to_le_bytes), [0; 8]);
        let hashed = Argon2::default().hash_password_into(
            &quick.to_le_bytes(),
            salt.as_flattened(),
            &mut slow,
        );
        hashed.map(|()| u64::from_le_bytes(slow))
    };
    in_turn(tasks, hash).await?.map_err(|_| Error::internal())
}

/// Checks a hash that was made elsewhere. Every visitor's attempt will cost what it asks for.
pub fn check_hash(hash: &str) -> Result<()> {
    const MOST_KIB: u32 = 64 << 10;
    let is_usable = |hash: PasswordHash| {
        let costs = argon2::Params::try_from(&hash);
        hash.algorithm.as_str().starts_with("argon2")
            && hash.salt.is_some()
            && hash.hash.is_some()
            && costs.is_ok_and(|costs| costs.m_cost() <= MOST_KIB && costs.t_cost() <= 4)
    };
    let fix = "expected an Argon2 hash ($argon2id$…) of at most 64 MiB and 4 passes";
    (PasswordHash::new(hash).is_ok_and(is_usable).then_some(()))
        .ok_or_else(|| Error::invalid("password_hash", fix))
}

pub async fn is_right(
    tasks: &Tasks,
    guess: Guess<'static>,
    password: String,
    hash: &str,
) -> Result<bool> {
    guess.admit()?;
    let _place = WAITING_VISITORS
        .try_acquire()
        .map_err(|_| Error::overloaded())?;
    let hash = PasswordHash::new(hash).map_err(|_| Error::internal())?;
    let check = move || {
        // Again, so that a burst gets no more tries than one guess after another.
        guess.admit()?;
        let checked = Argon2::default().verify_password(password.as_bytes(), &hash);
        Ok(checked.inspect_err(|_| guess.was_wrong()).is_ok())
    };
    in_turn(tasks, check).await?
}

async fn in_turn<T: Send + 'static>(
    tasks: &Tasks,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let _turn = RUNNING.acquire().await;
    tasks.run(blocking(work)).await
}
