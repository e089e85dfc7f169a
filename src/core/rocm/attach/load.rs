//! The plan by which rocprofiler-sdk loads the recorder. It is made once in a process's life, and begins no capture.

use rocinject_abi::agent::Operation;
use rocinject_abi::ring::{LoadMethod, SDK_FUNCTIONS, WAY_VARIABLE};

use super::agent_request::AgentRequest;
use super::plan::Plan;
use super::step::Step;
use crate::buffer::pages::PageBox;
use crate::error::Result;
use crate::frontend::Frontend;
use crate::rocm::settings::SDK_PATH;
use crate::rocm::target::attachment::Purpose;
use crate::rocm::target::{Context, Inspection};
use crate::rocm::tool::{self, delivery};

const LOG_LEVEL: &str = "ROCPROFILER_LOG_LEVEL";

impl<'p> Plan<'p> {
    /// Checks that the target can take `recorder`, the bytes of that library.
    pub fn load(
        target: &Inspection,
        recorder: &'p [u8],
        is_forced: bool,
        frontend: &dyn Frontend,
    ) -> Result<(LoadMethod, PageBox<Self>)> {
        let (method, helper) = target.load_method()?;
        let context = Context::of(target, frontend)?.with_force(is_forced);
        // A process that never asked to be profiled gets no benefit of the doubt.
        let sdk = tool::check_sdk_for(&context, &SDK_FUNCTIONS, method == LoadMethod::Late)?;
        delivery::check_proc(target, &context.root)?;

        let function =
            target.register.propagate.filter(|_| method == LoadMethod::Late).unwrap_or(target.register.attach);
        let mut plan = Self::new(target, helper, Purpose::Load)?;
        plan.route(&context, AgentRequest::new(target, Operation::Call, function), true)?;
        plan.steps.push(Step::SendTool { path: b"rocinject-recorder", contents: recorder })?;
        plan.steps.push(Step::Load(function))?;
        plan.settings.push(WAY_VARIABLE.to_bytes(), &[b'0' + method as u8])?;
        // Whatever the job has set: with it on, a tool that comes late can hang the job.
        plan.settings.set("ROCPROFILER_QUEUE_INTERPOSITION", b"0")?;
        // The SDK would warn, on the job's standard error, that a memfd is a broken link.
        if context.environment.get_filled(LOG_LEVEL).is_none() {
            plan.settings.set(LOG_LEVEL, b"error")?;
        }
        sdk.iter().try_for_each(|path| plan.settings.set(SDK_PATH, path))?;
        Ok((method, plan))
    }

    pub(super) fn is_late(&self) -> bool {
        self.settings.value_of(WAY_VARIABLE.to_bytes()) == Some(&[b'0' + LoadMethod::Late as u8])
    }
}
