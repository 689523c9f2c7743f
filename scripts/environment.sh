# Sourced by the test scripts, from the repository's root.

# Installs Python packages in .venv/NAME, creating it if need be: install_in NAME PACKAGE...
install_in() {
    if [[ ! -x .venv/$1/bin/pip ]] && ! python3 -m venv ".venv/$1"; then
        echo "Cannot create .venv: install Python 3 with its venv module (python3-venv)." >&2
        return 1
    fi
    ".venv/$1/bin/python" -m pip install --quiet --disable-pip-version-check "${@:2}"
}

install_python_packages() {
    install_in . "$@"
}

# Apart from the rest, since it brings its own versions of NVIDIA's packages.
provide_pytorch() {
    echo "Making sure of PyTorch in .venv/pytorch, which takes about 6 GB" >&2
    install_in pytorch torch numpy ml_dtypes transformers expecttest pytest
    export PATH=$PATH:$PWD/.venv/pytorch/bin
}

provide_paddle() {
    install_in paddle paddlepaddle==3.3.1 pytest
}

# Makes .venv/NAME of conda-forge's packages: install_conda_packages NAME PACKAGE...
install_conda_packages() {
    micromamba create --quiet --yes --prefix "$PWD/.venv/$1" --override-channels \
        --channel conda-forge "${@:2}"
}

# Puts conda-forge's Julia in .venv/julia, unless there is one on the path.
provide_julia() {
    export PATH=$PATH:$PWD/.venv/julia/bin
    command -v julia >/dev/null && return
    echo "Installing conda-forge's Julia in .venv/julia" >&2
    install_conda_packages julia 'julia>=1.10'
}

# Installs those of these Debian packages that are missing.
install_debian_packages() {
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u) == installed ]] && return
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# Prints the path of a file of the CUDA wheels in .venv, and fails if it is not there.
cuda_wheel_file() {
    compgen -G "$PWD/.venv/lib/python3*/site-packages/nvidia/cu13/$1" | head -n 1 | grep .
}

# Points UNISONO_NVRTC at NVRTC from PyPI, unless it is already set. Compiling needs no GPU.
provide_nvrtc() {
    [[ -n ${UNISONO_NVRTC:-} ]] && return
    if ! { cuda_wheel_file lib/libnvrtc.so.13 && cuda_wheel_file include/cuda.h; } >/dev/null; then
        echo "Installing NVRTC and the CUDA headers in .venv" >&2
        install_python_packages 'nvidia-cuda-nvrtc==13.*' 'nvidia-cuda-runtime==13.*' || return
    fi
    UNISONO_NVRTC=$(cuda_wheel_file lib/libnvrtc.so.13) && export UNISONO_NVRTC
}

# Points UNISONO_TEST_OLD_NVRTC at NVRTC 13.0, with which the device header is compiled too.
provide_old_nvrtc() {
    local library=$PWD/.venv/nvrtc-13.0/nvidia/cu13/lib/libnvrtc.so.13
    if [[ ! -f $library ]]; then
        install_python_packages --target .venv/nvrtc-13.0 'nvidia-cuda-nvrtc==13.0.*' || return
    fi
    export UNISONO_TEST_OLD_NVRTC=$library
}

# Installs NCCL's header and library, and what that header includes, for the C library's tests.
provide_nccl() {
    cuda_wheel_file include/nv/target >/dev/null && cuda_wheel_file ../nccl/include/nccl.h >/dev/null && return
    echo "Installing NCCL's and CUDA's headers in .venv" >&2
    install_python_packages nvidia-nccl-cu13==2.32.7 'nvidia-cuda-cccl==13.*' \
        'nvidia-cuda-crt==13.*' 'nvidia-cuda-runtime==13.*'
}

# Runs cargo on the loom models, in a folder of their own so that the usual build stays fresh.
cargo_loom() {
    RUSTFLAGS="--cfg unisono_loom" CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target}/loom" \
        cargo "$1" --package unisono-transport "${@:2}"
}
