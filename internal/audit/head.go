package audit

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// Head is an entry's number and hash. The hash covers every entry up to that one.
type Head struct {
	Seq  api.Seq
	Hash sqldb.Hash
}

func (h Head) String() string { return fmt.Sprintf("%d:%x", h.Seq, h.Hash[:]) }

// ParseHead reads what String wrote.
func ParseHead(text string) (Head, error) {
	seqText, hashText, _ := strings.Cut(text, ":")
	seq, seqErr := strconv.ParseUint(seqText, 10, 63)
	hash, hashErr := hex.DecodeString(hashText)
	if seqErr != nil || hashErr != nil || len(hash) != len(sqldb.Hash{}) {
		return Head{}, fmt.Errorf("%.100q is not a head: write SEQ:HASH, with the 64 hex digits of the hash", text)
	}
	return Head{api.Seq(seq), sqldb.Hash(hash)}, nil
}
