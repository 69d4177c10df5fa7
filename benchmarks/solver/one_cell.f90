! Reads cells from cells.bin, advances them one at a time, and prints the seconds that this takes.
program one_cell
  use codes_surrogate
  implicit none
  integer, parameter :: repeats = 20
  real(8), allocatable :: cells(:, :)  ! dt in seconds, the temperature, and the densities
  real(8) :: x(codes_n_species), Tgas, start, finish
  integer :: file, bytes, i, repeat

  open (newunit=file, file='cells.bin', access='stream')
  inquire (file, size=bytes)
  allocate (cells(codes_n_quantities + 1, bytes / 8 / (codes_n_quantities + 1)))
  read (file) cells
  call cpu_time(start)
  do repeat = 1, repeats
    do i = 1, size(cells, 2)
      Tgas = cells(2, i)
      x = cells(3:, i)
      call codes_advance_cell(x, Tgas, cells(1, i))
    end do
  end do
  call cpu_time(finish)
  print *, (finish - start) / repeats
end program
