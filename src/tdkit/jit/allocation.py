"""Numba's allocation and reference counts, defined where LLVM can see through them.

Numba's own are calls into C and atomic instructions. With these, an array that is made and dropped
within a step mostly never exists, and otherwise costs a `malloc`.
"""

from llvmlite import binding

# A header is Numba's MemInfo. Its last field names our allocator, so that C code frees it rightly.
_DEFINITIONS = """
%header = type { i64, ptr, ptr, ptr, i64, ptr }
@tdkit_allocator = internal constant [4 x ptr] [ptr null, ptr null, ptr @release, ptr null]

declare noalias ptr @malloc(i64)
declare void @free(ptr)
declare i64 @llvm.umax.i64(i64, i64)
declare i32 @numba_attempt_nocopy_reshape(i64, ptr, ptr, i64, ptr, ptr, i64, i32)
declare void @NRT_MemInfo_call_dtor(ptr)

define internal void @release(ptr %header, ptr %unused) alwaysinline {
  %data.at = getelementptr %header, ptr %header, i32 0, i32 3
  %data = load ptr, ptr %data.at
  call void @free(ptr %data)
  call void @free(ptr %header)
  ret void
}

define ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) alwaysinline {
  %bytes = call i64 @llvm.umax.i64(i64 %size, i64 1)
  %data = call ptr @malloc(i64 %bytes)
  %header = call ptr @malloc(i64 48)
  %no.data = icmp eq ptr %data, null
  br i1 %no.data, label %failed, label %next
next:
  %no.header = icmp eq ptr %header, null
  br i1 %no.header, label %failed, label %fill
fill:
  store %header {i64 1, ptr null, ptr null, ptr null, i64 0, ptr @tdkit_allocator}, ptr %header
  %data.at = getelementptr %header, ptr %header, i32 0, i32 3
  store ptr %data, ptr %data.at
  %size.at = getelementptr %header, ptr %header, i32 0, i32 4
  store i64 %size, ptr %size.at
  ret ptr %header
failed:
  ret ptr null
}

define void @NRT_incref(ptr %header) alwaysinline {
  %is.null = icmp eq ptr %header, null
  br i1 %is.null, label %done, label %count
count:
  %before = load i64, ptr %header
  %after = add i64 %before, 1
  store i64 %after, ptr %header
  br label %done
done:
  ret void
}

define void @NRT_decref(ptr %header) alwaysinline {
  %is.null = icmp eq ptr %header, null
  br i1 %is.null, label %done, label %count
count:
  %before = load i64, ptr %header
  %after = sub i64 %before, 1
  store i64 %after, ptr %header
  %is.last = icmp eq i64 %after, 0
  br i1 %is.last, label %last, label %done
last:
  %allocator.at = getelementptr %header, ptr %header, i32 0, i32 5
  %allocator = load ptr, ptr %allocator.at
  %is.ours = icmp eq ptr %allocator, @tdkit_allocator
  br i1 %is.ours, label %ours, label %numbas
ours:
  call void @release(ptr %header, ptr null)
  br label %done
numbas:
  call void @NRT_MemInfo_call_dtor(ptr %header)
  br label %done
done:
  ret void
}

; np.append and ravel ask C how to flatten what is flat already, and LLVM would lose sight of it.
define i32 @tdkit_reshape(i64 %ndim, ptr %shape, ptr %strides, i64 %new.ndim, ptr %new.shape,
                          ptr %new.strides, i64 %itemsize, i32 %order) alwaysinline {
  %is.flat = icmp eq i64 %new.ndim, 1
  br i1 %is.flat, label %flat, label %numbas
flat:
  switch i64 %ndim, label %numbas [i64 0, label %same  i64 1, label %row]
row:
  %stride = load i64, ptr %strides
  %is.packed = icmp eq i64 %stride, %itemsize
  br i1 %is.packed, label %same, label %numbas
same:
  store i64 %itemsize, ptr %new.strides
  ret i32 1
numbas:
  %done = call i32 @numba_attempt_nocopy_reshape(i64 %ndim, ptr %shape, ptr %strides,
    i64 %new.ndim, ptr %new.shape, ptr %new.strides, i64 %itemsize, i32 %order)
  ret i32 %done
}
"""
_ALLOCATE, _RESHAPE = "NRT_MemInfo_alloc_aligned", "tdkit_reshape"


def inline_allocation(module: binding.ModuleRef) -> None:
    """Put these in the place of Numba's."""
    functions = {each.name: each for each in module.functions}
    # Only code that calls into Python, as `print` does, can share an array between threads.
    if "NRT_decref" not in functions or "numba_gil_ensure" in functions:
        return
    if reshape := functions.get("numba_attempt_nocopy_reshape"):
        reshape.name = _RESHAPE
    for function in functions.values() if _ALLOCATE in functions else ():
        is_numbas = function.name.startswith("_ZN5numba") and not function.is_declaration
        may_inline = is_numbas and b"noinline" not in b" ".join(function.attributes)
        if may_inline and "@NRT_" in str(function):
            function.add_function_attribute("alwaysinline")
    ours = binding.parse_assembly(_DEFINITIONS)
    ours.data_layout, ours.triple = module.data_layout, module.triple
    module.link_in(ours)
    for name in _ALLOCATE, _RESHAPE, "NRT_incref", "NRT_decref":
        module.get_function(name).linkage = "internal"
