package wire

// ApparentSize is answered, in a container, with the bytes in all the files that
// the space has written, at their full length. That includes the holes of sparse ones.
const ApparentSize Method = "apparent-size"
