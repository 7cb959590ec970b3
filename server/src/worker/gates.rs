//! What a visit must pass before a link with a password or a click limit redirects it.

use hopwire_core::clicks::is_bot;
use hopwire_core::memory::Record;

use super::Worker;
use super::route::Request;
use crate::http::{GateForm, Reply, pages};
use crate::passwords;
use crate::problem::Problem;
use crate::redirect::Spending;

pub(super) enum Gates {
    Open(Pass),
    UsedUp,
    /// A page that tells nothing of the target, and whose button posts back.
    Ask(Reply),
}

pub(super) struct Pass {
    /// In place of the request's own.
    pub referrer: Option<String>,
    /// The same form has passed before, and was counted then.
    pub is_repeat: bool,
}

impl Worker {
    pub(super) async fn pass_gates(
        &self,
        record: Record<'_>,
        request: &Request<'_>,
        body: &[u8],
    ) -> Result<Gates, Problem> {
        let (steering, subject) = (record.steering(), record.subject());
        let (node, head, is_post) = (self.node, &request.head, request.head.method == "POST");
        let is_a_look = request.manner.is_head || head.is_prefetch || is_bot(head.user_agent);
        if !is_post && (is_a_look || steering.password_hash.is_some()) {
            let form = GateForm::new(head);
            return Ok(match steering.max_clicks {
                Some(limit) if !node.allowance.has_left(subject, limit).await? => Gates::UsedUp,
                _ if steering.password_hash.is_some() => {
                    Gates::Ask(pages::password_form(&form, false))
                }
                _ => Gates::Ask(pages::open_button(&form)),
            });
        }
        let mut form = GateForm::parse(body);
        if let Some(hash) = steering.password_hash {
            let guess = node.limits.guess(subject.link, self.client_of(request));
            if !passwords::is_right(&node.tasks, guess, std::mem::take(&mut form.password), hash)
                .await?
            {
                return Ok(Gates::Ask(pages::password_form(&form, true)));
            }
        }
        let spending = match steering.max_clicks {
            Some(limit) => node.allowance.spend(subject, limit, form.token).await?,
            None => Spending::Spent,
        };
        Ok(match spending {
            Spending::UsedUp => Gates::UsedUp,
            _ => Gates::Open(Pass {
                referrer: form.referrer,
                is_repeat: spending == Spending::Repeated,
            }),
        })
    }
}
