//! The variables that say nothing about a result.

/// They describe the login, the job or the shell itself.
const NAMES: &str = "_ BASH BASHPID COLUMNS CUDA_DEVICE_ORDER CUDA_VISIBLE_DEVICES DISPLAY EPOCHREALTIME \
    EPOCHSECONDS EUID FUNCNAME HIP_VISIBLE_DEVICES HOME HOST HOSTNAME IFS JOB_ID LD_LIBRARY_PATH LINENO LINES LOGNAME \
    MKL_NUM_THREADS NSLOTS OLDPWD OMP_NUM_THREADS OPENBLAS_NUM_THREADS OPTARG OPTIND PATH PIPESTATUS PPID PWD RANDOM \
    REPLY ROCR_VISIBLE_DEVICES SECONDS SHELL SHLVL SRANDOM TEMP TERM TMP TMPDIR TMUX UID USER";

/// `_hs` begins the variables that hold the values of placeholders.
const PREFIXES: [&str; 11] =
    ["_hs", "BASH_", "HETSCHED_", "LSB_", "OMPI_", "PBS_", "PMI_", "SGE_", "SLURM_", "SSH_", "XDG_"];

pub(super) fn counts(name: &str) -> bool {
    !NAMES.split(' ').any(|known| known == name) && !PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// The name with which `text` begins, which may be empty.
pub(super) fn leading_name(text: &str) -> &str {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return "";
    }
    &text[..text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())]
}
