package packfile_test

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/packfile"
)

func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	packDir, err := os.MkdirTemp("", "packs") // a repository's objects/pack
	check(err)
	defer os.RemoveAll(packDir)
	store, err := packfile.OpenStore(packDir)
	check(err)
	defer store.Close()

	var upload bytes.Buffer
	check(packfile.Write(&upload, []packfile.Entry{{Type: plumbing.BlobObject, Content: []byte("hello\n")}}))

	quarantine, err := os.MkdirTemp("", "quarantine")
	check(err)
	defer os.RemoveAll(quarantine)
	pack, err := packfile.Resolve(context.Background(), &upload, packfile.Options{
		Dir: quarantine, Bases: store, Limits: packfile.Limits{PackBytes: 1 << 20},
	})
	check(err)
	defer pack.Close()

	check(pack.Install(packDir))
	check(store.Reload())
	for object := range pack.Objects() {
		_, content, err := store.Read(object.ID)
		check(err)
		fmt.Printf("%s %s %q\n", object.ID, object.Type, content)
	}
	// Output: ce013625030ba8dba906f756967f9e9ca394464a blob "hello\n"
}
