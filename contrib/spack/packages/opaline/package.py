# mypy: ignore-errors
import os

from spack.package import AutotoolsPackage, depends_on, license, provides, variant, version


class Opaline(AutotoolsPackage):
    """MPI-5.0 and OpenSHMEM 1.6, with Open MPI's commands. Run spack in the directory that holds the tarball."""

    url = f"file://{os.getcwd()}/opaline-0.2.0.tar.gz"
    manual_download = True

    license("BSD-3-Clause")
    version("0.2.0")
    provides("mpi@:5.0")

    variant("fortran", default=True, description="Build the Fortran bindings")
    variant("verbs", default=False, description="Use InfiniBand and RoCE")
    variant("ofi", default=False, description="Use EFA, Slingshot and Omni-Path, through libfabric")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("python@3.9:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("pmix@4.2:")
    depends_on("hwloc@2:")
    depends_on("libevent@2.1:")
    depends_on("openssl@3:")
    depends_on("rdma-core", when="+verbs")
    depends_on("libfabric@1.15:", when="+ofi")

    def configure_args(self) -> list:
        # Spack's own wrappers work only inside its builds, and ours run the compilers that configure was given.
        arguments = [f"CC={self.compiler.cc}", f"CXX={self.compiler.cxx}"]
        if self.spec.satisfies("+fortran"):
            arguments.append(f"FC={self.compiler.fc}")
        rpaths = " ".join(f"-Wl,-rpath,{it}" for dependency in self.spec.dependencies(deptype="link")
                          for it in (dependency.prefix.lib, dependency.prefix.lib64) if os.path.isdir(it))
        arguments.append(f"LDFLAGS={rpaths}")
        arguments += self.with_or_without("ofi", activation_value=lambda _: self.spec["libfabric"].prefix)
        return arguments + self.enable_or_disable("mpi-fortran", variant="fortran") + self.with_or_without("verbs")

    def setup_dependent_build_environment(self, env: object, dependent_spec: object) -> None:
        for variable, wrapper in ("MPICC", "mpicc"), ("MPICXX", "mpicxx"), ("MPIF77", "mpif77"), ("MPIF90", "mpif90"):
            env.set(variable, self.prefix.bin.join(wrapper))
        for variable, name in ("OMPI_CC", "spack_cc"), ("OMPI_CXX", "spack_cxx"), ("OMPI_FC", "spack_fc"):
            if compiler := getattr(dependent_spec.package.module, name, None):
                env.set(variable, compiler)

    def setup_dependent_package(self, module: object, dependent_spec: object) -> None:
        self.spec.mpicc, self.spec.mpicxx = self.prefix.bin.mpicc, self.prefix.bin.mpicxx
        self.spec.mpifc, self.spec.mpif77 = self.prefix.bin.mpifort, self.prefix.bin.mpif77
