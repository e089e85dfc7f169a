//! Which kernels and calls are communication. Such a kernel lasts until the last rank has come, so a long one is the
//! sign of a fast rank.

/// Patterns for a kernel's qualified name, in lower case and without underscores. Each must match from the start of
/// the name or of one of its parts. A `$` ends the name.
const KERNELS: &[&str] = &[
    // RCCL and MSCCL
    "nccl",
    "rccl",
    "msccl",
    "meta::comms::dda",
    // vLLM and SGLang
    "crossdevicereduce",
    "quickreduce::",
    // aiter, MoRI, and PyTorch's symmetric memory
    "*allreduce",
    "*allgather",
    "*reducescatter",
    "*alltoall",
    "*all2all",
    "argfx1250",
    "aggfx1250",
    "rsgfx1250",
    "arllgfx1250",
    "epdispatch",
    "epcombine",
    "oneshotbroadcast",
    "fusedring*gatherkernel",
    "*shmembarrierallblock",
    "barrierkernel",
    // DeepEP, whose `get_dispatch_layout` is local
    "deepep*::dispatch$",
    "deepep*::combine$",
    "deepep*::notifydispatch",
    "deepep*::cachednotify",
    "deepep*::barrier$",
    // rocSHMEM
    "rocshmem*kernel",
];

/// RCCL's calls that move data, in the same form. The rest manage communicators and groups.
const CALLS: &[&str] = &[
    "allreduce",
    "allreducewithbias",
    "allgather",
    "reducescatter",
    "reduce",
    "broadcast",
    "bcast",
    "gather",
    "scatter",
    "alltoall",
    "alltoallv",
    "send",
    "recv",
];

/// Knows the communication kernels of the usual libraries, and those that the user names.
pub struct Classifier {
    /// They may match anywhere in the name, its template arguments included.
    extra: Vec<String>,
}

impl Classifier {
    pub fn new(patterns: &[String]) -> Self {
        Self { extra: patterns.iter().map(|pattern| format!("*{}", fold(pattern))).collect() }
    }

    pub fn is_communication(&self, kernel: &str) -> bool {
        let function = fold(&function_name(kernel)) + "$";
        let parts = function.match_indices("::").map(|(position, _)| &function[position + 2..]);
        let is_known = |part: &str| KERNELS.iter().any(|pattern| starts_with(part, pattern));
        if std::iter::once(&*function).chain(parts).any(is_known) {
            return true;
        }
        let whole = if self.extra.is_empty() { String::new() } else { fold(kernel) };
        self.extra.iter().any(|pattern| starts_with(&whole, pattern) || starts_with(&function, pattern))
    }
}

pub fn is_collective_call(name: &str) -> bool {
    fold(name).strip_prefix("nccl").is_some_and(|operation| CALLS.contains(&operation))
}

/// Whether RCCL's calls, if they are recorded, count this kernel's launches already.
pub fn is_from_rccl(kernel: &str) -> bool {
    let function = fold(&function_name(kernel));
    ["nccl", "rccl", "msccl", "meta::comms"].iter().any(|library| function.contains(library))
}

fn fold(text: &str) -> String {
    text.chars().filter(|&character| character != '_').map(|character| character.to_ascii_lowercase()).collect()
}

/// In `pattern`, a `*` stands for any text.
fn starts_with(text: &str, pattern: &str) -> bool {
    let mut pieces = pattern.split('*');
    let after_first = text.strip_prefix(pieces.next().unwrap_or_default());
    after_first.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

/// The qualified name, without the return type, template arguments and parameters.
pub fn function_name(kernel: &str) -> String {
    if let Some(mangled) = kernel.strip_prefix("_Z") {
        return mangled_function_name(mangled);
    }
    let mut name = String::new();
    let mut depth = 0usize;
    for character in kernel.replace("(anonymous namespace)::", "").chars() {
        match character {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            '(' | '[' => break,
            _ => name.push(character),
        }
    }
    name.split_whitespace().next_back().unwrap_or(kernel).trim_end_matches(".kd").into()
}

/// A mangled name starts with its parts, each after its length.
fn mangled_function_name(mangled: &str) -> String {
    let is_nested = mangled.starts_with('N');
    let mut rest = mangled.strip_prefix('N').unwrap_or(mangled);
    let mut parts = Vec::new();
    while is_nested || parts.is_empty() {
        // `L` marks a static function.
        rest = rest.strip_prefix('L').unwrap_or(rest);
        let (digits, text) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let Some((part, after)) = digits.parse().ok().and_then(|length| text.split_at_checked(length)) else { break };
        parts.push(part);
        rest = after;
    }
    parts.join("::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_communication_kernels_of_real_libraries_are_known() {
        let kernels = [
            "ncclDevKernel_Generic_4(ncclDevKernelArgsStorage<4096ul>)",
            "_Z23ncclDevKernel_Generic_124ncclDevKernelArgsStorageILm4096EE",
            "ncclSymkDevKernel_AllReduce_AGxLL_R_sum_f32",
            "rccl_main_kernel(ncclDevComm*, channelMasks, ncclWork*)",
            "mscclKernel_Sum_half_LL_false",
            "void meta::comms::ddaAllReduceFlatIpc<__hip_bfloat16, 8, false>(__hip_bfloat16* const*)",
            "void vllm::cross_device_reduce_2stage<__hip_bfloat16, 8>(vllm::RankData*)",
            "_ZN4vllm26cross_device_reduce_1stageI6__halfLi8EEEvPNS_8RankDataE",
            "void quickreduce::allreduce_prototype_twoshot<quickreduce::AllReduceTwoshot<half>>(half const*)",
            "void aiter::allreduce_fusion_kernel_1stage<float>(float*)",
            "allReduceQuantFp8",
            "allgather_vec",
            "aiter::reduce_scatter_first_dim<float>",
            "ar_gfx1250_naive",
            "ag_gfx1250_vec",
            "aiter::rs_gfx1250_ll",
            "ar_ll_gfx1250",
            "_all_gather_kernel.kd",
            "_reduce_scatter_kernel",
            "void mori::moe::EpDispatchIntraNodeKernel<hip_bfloat16>(Args)",
            "EpCombineInterNodeV1Kernel_bf16",
            "OneShotAll2allSdmaKernel",
            "OneShotBroadcastSdmaKernel",
            "FusedRingLocalGatherKernel_u32",
            "mori_shmem_barrier_all_block",
            "void deep_ep::intranode::dispatch<8, 768>(int4*)",
            "void deep_ep::internode_ll::combine<7168>(void*)",
            "deep_ep::intranode::notify_dispatch<8>",
            "deep_ep::internode::cached_notify<false>",
            "void deep_ep::intranode::barrier<8>(int**)",
            "rocshmem::rocshmem_barrier_all_kernel()",
            "void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<float, 16, 8>(float**)",
            "c10d::symmetric_memory::barrier_kernel(unsigned int**, int)",
            "allToAllV",
        ];
        let classifier = Classifier::new(&[]);
        for kernel in kernels {
            assert!(classifier.is_communication(kernel), "{kernel}");
        }
    }

    #[test]
    fn arguments_and_similar_names_do_not_count() {
        let kernels = [
            "void deep_ep::layout::get_dispatch_layout<256, 32, 8>(long const*)",
            "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float>>(at::native::ReduceOp<float>)",
            "void at::native::_scatter_gather_elementwise_kernel<256, 4>(int)",
            "void pack<ncclFloat16>(ncclDevComm*)",
            "_Z4packP11ncclDevComm",
            "void moe::dispatch<8>(int*)",
            "step_dispatch",
            "sync_class_weights",
            "Cijk_Alik_Bljk_BBS_BH_MT256x256x64",
            "_Z999short",
            "",
        ];
        let classifier = Classifier::new(&[]);
        for kernel in kernels {
            assert!(!classifier.is_communication(kernel), "{kernel}");
        }
    }

    #[test]
    fn a_users_pattern_matches_anywhere_whatever_the_case() {
        let kernel = "void acme::Ring_Exchange_v2<SumOp>(float*)";
        let matches = |pattern: &str| Classifier::new(&[pattern.into()]).is_communication(kernel);
        assert!(["ring_exchange", "acme::*V2", "*exchange*", "SumOp", "v2$", kernel].into_iter().all(matches));
        assert!(!["tree", "v2*acme", "ring$"].into_iter().any(matches));
    }

    #[test]
    fn only_calls_that_move_data_are_collectives() {
        assert!(["ncclAllReduce", "ncclAlltoAllv", "ncclSend"].into_iter().all(is_collective_call));
        assert!(!["ncclGroupEnd", "ncclCommGetAsyncError", "Send"].into_iter().any(is_collective_call));
    }
}
