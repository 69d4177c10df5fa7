! One cell of shocked gas cools at a constant density, in 700 steps over ten million years.
program cooling
  use, intrinsic :: iso_c_binding, only: c_double
  use codes_surrogate
  implicit none
  real(c_double) :: x(codes_n_species), Tgas, years, next
  integer :: step

  Tgas = 1d5
  x = 0
  x(codes_idx_H) = 1
  x(codes_idx_He) = 0.1d0
  x([codes_idx_Hj, codes_idx_E]) = 1d-4
  years = 0

  print '(4a14)', 'Years', 'Tgas', 'e-', 'H2'
  do step = 1, 700
    next = 10**(step / 100d0)
    call codes_advance_cell(x, Tgas, (next - years) * codes_seconds_per_time_unit)
    years = next
    if (mod(step, 100) == 0) print '(4es14.4)', years, Tgas, x(codes_idx_E), x(codes_idx_H2)
  end do
end program
