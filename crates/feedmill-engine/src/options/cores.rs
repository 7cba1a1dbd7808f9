//! A rank's share of its machine's cores.

/// The number of ranks on this machine, from launchers that may bind each to cores of its own: Open
/// MPI, MVAPICH, Hydra (MPICH and Intel MPI), PALS, jsrun, Horovod and DeepSpeed.
const LOCAL_SIZES: [&str; 7] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "PALS_LOCAL_SIZE",
    "JSM_NAMESPACE_LOCAL_SIZE",
    "HOROVOD_LOCAL_SIZE",
    "LOCAL_SIZE",
];

fn number(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok()
}

/// The tasks of srun on this node. Slurm writes 4, 4 and 3 tasks on three nodes as `4(x2),3`.
fn slurm_tasks() -> Option<usize> {
    let mut node = number("SLURM_NODEID").unwrap_or(0);
    for entry in std::env::var("SLURM_STEP_TASKS_PER_NODE").ok()?.split(',') {
        let (tasks, nodes) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
        match node.checked_sub(nodes.parse().ok()?) {
            Some(later) => node = later,
            None => return tasks.parse().ok(),
        }
    }
    None
}

/// How many cores Linux lets a process run on.
fn allowed_cores(process: &str) -> Option<usize> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed:"))?;
    Some(mask.chars().filter_map(|digit| digit.to_digit(16)).map(|n| n.count_ones() as usize).sum())
}

/// The cores of the machine or container, if this process is bound to fewer.
fn cores_before_binding() -> Option<usize> {
    let (own, all) = (allowed_cores("self")?, allowed_cores("1")?);
    (own < all).then_some(all)
}

/// The cores divided among the ranks on this machine, which are at least `local_ranks`.
pub(super) fn share(world_size: usize, local_ranks: usize) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    if let Some(ranks) = number("LOCAL_WORLD_SIZE") {
        return (cores / ranks.max(1)).max(1);
    }
    // In srun's interactive shell, a program is alone whatever the number of tasks.
    let slurm = || Some(slurm_tasks()?.min(world_size));
    let share = match LOCAL_SIZES.into_iter().find_map(number).or_else(slurm) {
        Some(ranks) if ranks >= local_ranks.max(2) => {
            // Cores that a rank is bound to have been divided once already.
            cores.min(cores_before_binding().unwrap_or(cores) / ranks)
        }
        _ => cores / local_ranks.max(1),
    };
    share.max(1)
}
