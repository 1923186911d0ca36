package framework

import (
	"context"
	"errors"
	"fmt"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/contract"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/workload"
)

// Candidate returns the pod as a competitor for the namespace's leader lock,
// and grants the namespace exactly the permissions that the library needs.
func (f *Framework) Candidate(ctx context.Context, pod workload.Pod, library workload.LockLibrary) workload.Pod {
	ginkgo.GinkgoHelper()
	rules := []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "watch", "create", "delete"}},
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "watch"}},
	}
	rbac, create := f.Client.RbacV1(), metav1.CreateOptions{}
	named := metav1.ObjectMeta{Name: f.Namespace + "-" + string(library)}
	account := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: f.Namespace, Name: "default"}}
	if library == workload.OperatorLib {
		// It deletes the leader's pod, and reads its node.
		rules[1].Verbs = []string{"get", "delete"}
		_, roleErr := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: named, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get"}},
		}}, create)
		_, bindErr := rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: named, Subjects: account, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: named.Name},
		}, create)
		f.Must(errors.Join(ignoreExists(roleErr), ignoreExists(bindErr)), "granting access to nodes")
	}
	_, roleErr := rbac.Roles(f.Namespace).Create(ctx, &rbacv1.Role{ObjectMeta: named, Rules: rules}, create)
	_, bindErr := rbac.RoleBindings(f.Namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: named, Subjects: account, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: named.Name},
	}, create)
	f.Must(errors.Join(ignoreExists(roleErr), ignoreExists(bindErr)), "granting access to the lock")
	f.Must(wait.PollUntilContextTimeout(ctx, tolerance.Prompt/50, tolerance.SetUp, true, func(ctx context.Context) (bool, error) {
		review, err := f.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:" + f.Namespace + ":default",
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: f.Namespace, Verb: "create", Resource: "configmaps"},
			},
		}, create)
		return err == nil && review.Status.Allowed, err
	}), "waiting for the grant to take effect")

	// No kube-proxy serves the kubernetes Service here.
	api := f.run.plane.Endpoint()
	return pod.Candidate(library).Edit(func(p *v1.Pod) {
		p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env,
			v1.EnvVar{Name: "KUBERNETES_SERVICE_HOST", Value: api.Addr().String()},
			v1.EnvVar{Name: "KUBERNETES_SERVICE_PORT", Value: fmt.Sprint(api.Port())})
	})
}

// ExpectLockOwner requires that the lock names the pod, by UID.
func (f *Framework) ExpectLockOwner(ctx context.Context, pod workload.Pod) {
	ginkgo.GinkgoHelper()
	object, err := f.Client.CoreV1().Pods(f.Namespace).Get(ctx, pod.Name(), metav1.GetOptions{})
	f.Must(err, "reading pod "+pod.Name())
	lock, err := f.Client.CoreV1().ConfigMaps(f.Namespace).Get(ctx, workload.LockName, metav1.GetOptions{})
	f.Must(err, "reading the lock")
	f.Promise(contract.OwnsLock).Expect(lock.OwnerReferences).To(gomega.ConsistOf(gomega.HaveField("UID", object.UID)),
		"pod %q believes that it leads, but the lock belongs to another pod", pod.Name())
}
