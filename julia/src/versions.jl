"""
    is_available() -> Bool

Whether the C library can be loaded. If not, [`version`](@ref) throws an error that says why.
"""
function is_available()
    try
        LibUnisono.library()
        return true
    catch failure
        failure isa LibUnisono.LibraryNotFound || rethrow()
        return false
    end
end

"""
    version() -> VersionNumber

The version of Unisono's C library.
"""
version() = VersionNumber(unsafe_string(query(unisonoGetVersion, Ptr{Cchar})))

"""
    nccl_version() -> VersionNumber

The release of NCCL whose interface the C library has.
"""
function nccl_version()
    code = query(ncclGetVersion, Cint)
    return VersionNumber(code ÷ 10_000, code ÷ 100 % 100, code % 100)
end
