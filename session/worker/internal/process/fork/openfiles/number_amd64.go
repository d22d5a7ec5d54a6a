package openfiles

const sysPrlimit = 302
