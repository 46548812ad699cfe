// Package elfheader tells a Linux program, and its architecture, by the first 20 bytes. Unlike debug/elf it needs
// no seeking, so it reads from a tar stream, and it is small enough for the guest to link.
package elfheader

import (
	"cmp"
	"encoding/binary"
	"io"
)

// Unknown is the architecture of an ELF file for a machine that is not listed here.
const Unknown = "unknown"

// machines names the values of e_machine as Go and OCI do.
var machines = [...]string{
	3: "386", 8: "mips64le", 21: "ppc64le", 22: "s390x", 40: "arm", 62: "amd64", 183: "arm64", 243: "riscv64",
	258: "loong64",
}

// Architecture returns that of an ELF file, and "" for any other file.
func Architecture(file io.Reader) string {
	const eiData, bigEndian, eMachine = 5, 2, 18
	var header [eMachine + 2]byte
	if _, err := io.ReadFull(file, header[:]); err != nil || string(header[:4]) != "\x7fELF" {
		return ""
	}
	machine := binary.LittleEndian.Uint16(header[eMachine:])
	if header[eiData] == bigEndian {
		machine = binary.BigEndian.Uint16(header[eMachine:])
	}
	if int(machine) >= len(machines) {
		return Unknown
	}
	return cmp.Or(machines[machine], Unknown)
}
