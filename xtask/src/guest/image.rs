//! The emulator, kernel and userland of the guest, unpacked from Debian's packages.
//!
//! Nothing is installed: that could remove other packages, or run a bootloader's scripts on this machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use bench_support::workspace::{output, run};

const USERLAND: &str = "busybox-static bash coreutils grep sed mawk util-linux mount numactl nfs-kernel-server \
    e2fsprogs dosfstools libgcc-s1";
/// For the disk, ext4, vfat and NFS.
const MODULES: &str = "arch crypto lib drivers/block drivers/virtio net/sunrpc net/dns_resolver fs/ext4 fs/jbd2 \
    fs/mbcache.ko fs/fat fs/nls fs/nfs* fs/lockd fs/fscache fs/netfs";
/// The guest's files live in its RAM, and the emulated CPU must unpack them, so these are left out.
const UNUSED: &str = "usr/share/doc usr/share/locale usr/share/man usr/share/perl* usr/lib/python3* \
    usr/bin/python3* usr/bin/perl* usr/lib/*/perl* usr/lib/*/gconv";

pub struct Image {
    folder: PathBuf,
}

impl Image {
    /// Makes it in `folder`, unless it is there.
    pub fn prepare(folder: PathBuf) -> Result<Self> {
        let image = Self { folder };
        let stamp = image.folder.join("packages.txt");
        let contents = format!("{USERLAND}\n{MODULES}\n{UNUSED}\n");
        if fs::read_to_string(&stamp).is_ok_and(|found| found == contents) {
            return Ok(image);
        }
        eprintln!("fetching the emulator and its system into {}", image.folder.display());
        // Unpacking takes one core, so the three parts are made side by side.
        std::thread::scope(|scope| {
            let emulator = scope.spawn(|| image.unpack("emulator", "qemu-system-x86"));
            let kernel = scope.spawn(|| image.unpack_kernel());
            image.unpack("root", USERLAND)?;
            [emulator, kernel].into_iter().try_for_each(|part| part.join().expect("no part panics"))
        })?;
        let root = image.folder.join("root");
        let script = format!(
            "mv ../linux/boot/vmlinuz-* ../kernel && mv ../linux/lib/modules lib/ && rm -rf ../linux {UNUSED}
            bin/busybox depmod -b . $(ls lib/modules)"
        );
        run(Command::new("sh").args(["-ec", &script]).current_dir(&root))?;
        fs::write(image.folder.join("root.cpio"), image.archive(&root)?)?;
        fs::write(stamp, contents)?;
        Ok(image)
    }

    /// Its dependencies serve only to install it, and few of its modules are needed.
    fn unpack_kernel(&self) -> Result<()> {
        let needs = output(Command::new("apt-cache").args(["depends", "linux-image-amd64"]))?;
        let kernel = needs.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        let kernel = kernel.context("apt knows no kernel; run `apt-get update`")?;
        let script = format!(
            "apt-get download -qq {kernel} && dpkg-deb --fsys-tarfile *.deb | tar -x --wildcards \"$@\""
        );
        let modules = MODULES.split_whitespace().map(|folder| format!("./lib/modules/*/kernel/{folder}"));
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script, "sh", "./boot/vmlinuz-*"]).args(modules);
        run(shell.current_dir(self.empty_folder("linux")?))
    }

    fn empty_folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// Unpacks packages, and all that they depend on.
    fn unpack(&self, name: &str, packages: &str) -> Result<()> {
        let into = self.empty_folder(name)?;
        let downloads = tempfile::tempdir_in(&self.folder)?;
        fs::create_dir(downloads.path().join("partial"))?;
        let mut fetch = Command::new("apt-get");
        fetch.args(["install", "-qq", "--download-only", "--no-install-recommends"]);
        // Told that nothing is installed, apt fetches every dependency.
        fetch.args(["-o", "Dir::State::status=/dev/null", "-o", "Debug::NoLocking=true"]);
        fetch.args(["-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="]);
        fetch.arg("-o").arg(format!("Dir::Cache::archives={}", downloads.path().display()));
        run(fetch.args(packages.split_whitespace()))?;
        for entry in fs::read_dir(downloads.path())? {
            let package = entry?.path();
            if package.extension().is_some_and(|extension| extension == "deb") {
                run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(&into))?;
            }
        }
        Ok(())
    }

    /// A folder as the kernel unpacks it.
    pub fn archive(&self, folder: &Path) -> Result<Vec<u8>> {
        let mut cpio = Command::new("sh");
        cpio.args(["-c", r#"find . | "$0" cpio -o -H newc"#]).arg(self.folder.join("root/bin/busybox"));
        let made = cpio.current_dir(folder).output()?;
        anyhow::ensure!(made.status.success(), "cannot archive {}", folder.display());
        Ok(made.stdout)
    }

    /// The system's own files, as an archive.
    pub fn root(&self) -> PathBuf {
        self.folder.join("root.cpio")
    }

    /// The emulator with its kernel. It runs on the libraries that came with it.
    pub fn emulator(&self) -> Command {
        let within = |path: &str| self.folder.join("emulator").join(path);
        let libraries = ["lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu"].map(within);
        let mut command = Command::new(libraries[0].join("ld-linux-x86-64.so.2"));
        command.arg("--library-path").arg(format!("{}:{}", libraries[0].display(), libraries[1].display()));
        command.arg(within("usr/bin/qemu-system-x86_64")).env("QEMU_MODULE_DIR", libraries[1].join("qemu"));
        command.arg("-L").arg(within("usr/share/qemu")).arg("-L").arg(within("usr/share/seabios"));
        command.arg("-kernel").arg(self.folder.join("kernel"));
        command
    }
}
