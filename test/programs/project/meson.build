project('size', 'c', 'cpp', 'fortran')
foreach language, suffix : {'c': 'c', 'cpp': 'cpp', 'fortran': 'f90'}
  executable('size_' + suffix, 'size.' + suffix, dependencies: dependency('mpi', language: language))
endforeach
